//! The lock file, which pins the layouts that a project depends on. `docs/layouts.md` describes its
//! format.

mod model;
mod problem;
mod read;
pub mod verify;
mod version1;
mod write;

pub use self::{
    model::{Lock, Pin, PinnedLayout},
    write::write,
};
