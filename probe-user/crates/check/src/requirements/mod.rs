//! What loading an object or a program requires, whichever of its code can run.

mod defects;
mod object;
mod section;

pub use self::{defects::program_defects, object::check_object, section::check_section};
