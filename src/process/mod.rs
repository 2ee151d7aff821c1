//! Supervises children, so that none outlives its purpose.
//!
//! A [`Supervisor`] runs each [`Job`] in a process group of its own and ends the group when the job
//! is over, late or no longer wanted. [`guard`] covers what a supervisor cannot: descendants that
//! left the group, and our own sudden death. A [`Sandbox`] keeps children from the machine.
//! Everything blocks; there is no async runtime.
//!
//! ```
//! use std::time::Duration;
//! use modelgov::process::{Flow, Interrupts, Job, Supervisor};
//!
//! let supervisor = Supervisor::new("/".into(), Duration::from_secs(2), &[], Interrupts::none());
//! let exit = supervisor.run(&Job::shell("echo hello"), |_, _| Flow::Continue);
//! assert_eq!((exit.code, exit.stdout.as_slice()), (0, &b"hello\n"[..]));
//! ```

mod attached;
mod guardian;
mod interrupts;
mod job;
mod leftovers;
mod pipes;
mod running;
mod sandbox;
mod stop;
mod strays;
mod supervisor;
mod sys;
mod terminal;

pub use guardian::{Role, die_by, guard, guard_attached};
pub use interrupts::Interrupts;
pub use job::{Exit, Flow, Job, Stream, TAIL_BYTES};
pub(crate) use sandbox::symptom;
pub use sandbox::{Layout, Refusal, Sandbox};
pub use stop::Stop;
pub use supervisor::Supervisor;
