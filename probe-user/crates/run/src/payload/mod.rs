//! The files that a command needs in a guest.

mod collect;
mod elf;
mod error;
mod linker;
mod program;
mod tree;

pub use self::{
    collect::{Invocation, Payload},
    error::PayloadError,
    tree::Entry,
};
