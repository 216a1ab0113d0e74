//! What holds of programs because they are loaded together, and the verdict on a whole object.

mod companions;
mod program_arrays;
mod verdict;

pub use self::verdict::judge_objects;
pub(crate) use self::{companions::share_failures, program_arrays::check_owners};
