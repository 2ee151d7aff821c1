//! A thread with a single-threaded async runtime.

use std::{io, thread};

use tokio::{runtime, sync::oneshot};

/// Dropping this ends the thread, and every task on it.
pub(super) struct AsyncThread {
    pub runtime: runtime::Handle,
    _running: oneshot::Sender<()>,
}

impl AsyncThread {
    pub fn start(name: &str) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (running, dropped) = oneshot::channel::<()>();
        thread::Builder::new().name(name.into()).spawn(move || {
            let _ = runtime.block_on(dropped);
            // A name lookup cannot be interrupted, so it is not waited for.
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, _running: running })
    }
}
