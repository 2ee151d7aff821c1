//! A loopback gateway that reads model, effort and usage off the wire.
