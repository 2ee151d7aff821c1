//! Budgets shared between runs.
