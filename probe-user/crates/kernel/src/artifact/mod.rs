//! The files that kernels are assembled from, and what their names and paths reveal.
//!
//! Extracting an [`Input`] yields [`ExtractedFile`]s, which do not depend on where the input lies
//! and so can be cached. An [`Artifact`] is such a file together with its input, and so has a path.

mod extracted;
pub mod file_name;
pub mod folders;
pub mod installed;
mod located;
mod role;

pub use self::{
    extracted::{BinaryKind, ExtractedFile, FileKind, Input, Installed, Origin},
    located::{Artifact, Scope},
    role::Role,
};
