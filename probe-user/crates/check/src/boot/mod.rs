//! Verdicts from the real kernel, booted in QEMU.
//!
//! 1. `plan` turns an object and the config into an [`Experiment`], less the programs that cannot
//!    be loaded without their application.
//! 2. A [`Runner`] has the loader in a guest carry that out, or finds the [`Answers`] in its cache.
//!    `transcript` reads the loader's output, and says what is left to do if the guest was lost.
//! 3. `merge` combines each [`Answer`] with the prediction. The kernel decides whether a program
//!    loads and attaches. The prediction explains a refusal (`explain`), and keeps what a load
//!    cannot show, such as a read of the wrong member (`settle`).

mod cilium;
mod experiment;
mod explain;
mod guest_loader;
mod merge;
mod modules;
mod plan;
mod refusal;
mod runner;
mod settle;
#[cfg(test)]
mod tests;
mod transcript;
mod verifier_log;

pub use kcompat_loader_protocol::{Library, Outcome, Trial};

pub use self::{
    experiment::{Answer, Answers, Experiment},
    merge::load,
    runner::{Guests, Runner, Settings},
};
pub(crate) use self::{merge::Row, plan::Plan};
