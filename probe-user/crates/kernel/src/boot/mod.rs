//! The files that boot a kernel: its image, and its modules in the order in which they load.
//!
//! Opening a kernel only notes where those are, with a hash of each. [`BootFiles`] reads them again
//! when they are asked for, checks the hashes, and keeps them in the cache.

mod error;
mod fetch;
mod files;
mod load_order;
mod locate;

pub use self::{
    error::{BootFileError, Unbootable},
    files::{BootFiles, Module},
};
