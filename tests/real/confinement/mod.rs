//! What isolation keeps children from, and what it leaves them. Each test runs with no route out,
//! as root and as an ordinary user, on files and sockets of its own.

mod attempts;
mod honest;
mod lifetime;
mod scene;
