//! Signs a ledger and verifies the signature.
