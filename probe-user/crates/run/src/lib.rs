//! `kcompat run`: runs a command of this machine in a guest.
//!
//! [`Payload::collect`] finds the files that the command needs by reading them, and executes
//! nothing. [`execute`] copies them to the same paths in a guest, and runs the command there.
//! [`RunView`] presents each kernel's [`RunResult`].

mod execute;
mod payload;
mod result;
pub mod view;

pub use self::{
    execute::execute,
    payload::{Invocation, Payload, PayloadError},
    result::{Outcome, RunResult},
    view::RunView,
};
