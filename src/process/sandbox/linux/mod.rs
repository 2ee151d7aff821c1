//! The sandbox on Linux.

mod arrangement;
mod filter;
mod init;
mod mount_table;
mod mounts;
mod secrets;
mod sockets;
mod view;

pub(super) use view::View;
