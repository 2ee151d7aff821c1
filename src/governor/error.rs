//! The error for an event that cannot have happened.

/// An event that does not follow from the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InconsistencyError(pub &'static str);

pub(super) fn ensure(holds: bool, otherwise: &'static str) -> Result<(), InconsistencyError> {
    if holds { Ok(()) } else { Err(InconsistencyError(otherwise)) }
}

/// Whether an event could follow from those before it.
pub(super) type Checked<T = ()> = Result<T, InconsistencyError>;
