//! Decides what a run may do next, with no I/O and no clock.
