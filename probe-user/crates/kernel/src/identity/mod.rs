//! Identifies a kernel by its release, its version and its label.

mod distro;
mod label;
mod range;
mod version;

pub use self::{
    distro::{Identity, contains_linux_release},
    label::label_matches,
    range::VersionRange,
    version::{Version, banner_release},
};
