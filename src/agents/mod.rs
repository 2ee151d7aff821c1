//! Drivers for agent CLIs.
