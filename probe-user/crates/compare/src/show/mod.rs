//! The result of `show`: each name across kernels, grouped by layout, with the changes between them.

mod batches;
mod groups;
mod name;

use kcompat_kernel::{Kernel, lookup::Query};

pub use self::{
    batches::Batches,
    groups::{Axis, GroupMember, KernelGroup},
    name::{Difference, Layout, NameResult, Variant},
};

/// Names across kernels. A kernel is referred to by its index in the list given to [`Self::new`].
#[derive(Debug)]
pub struct ShowResult {
    pub groups: Vec<KernelGroup>,
    pub items: Vec<NameResult>,
    /// The errors of the kernels that could not be searched. The names of that batch are unknown in those.
    pub problems: Vec<anyhow::Error>,
}

impl ShowResult {
    /// Looks up `queries` in every kernel, and compares the definitions.
    pub fn new(kernels: &[Kernel], queries: &[Query]) -> Self {
        Batches::new(kernels, queries).finish(Vec::new())
    }
}
