//! File operations that every module needs: errors that name their path, reads that cannot block,
//! and writes that happen whole or not at all.

mod error;
mod read;
mod write;

pub use error::{At, Error, if_present};
pub use read::{NotRegular, open_regular, read_up_to};
pub use write::{Draft, make_private_directory, sync_directory, write_durably};
