//! What `kcompat.toml` says about programs, beyond what their objects do.

mod apply;
mod entries;
mod scope;
mod setting;
mod unmatched;

pub use self::{
    entries::{Accept, Attach, LeftOut, Policy},
    scope::{KernelFilter, ObjectFilter, Rule},
    setting::Setting,
    unmatched::{Inputs, Unmatched},
};
