//! Asks the governor, records its answer and acts on it.
