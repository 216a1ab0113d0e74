//! What loading an object or a program requires, whichever of its code can run.

pub mod constructs;
mod defects;
mod floats;
mod object;
mod program;
mod section;

pub use self::{
    defects::program_defects, object::check_object, program::check_program, section::check_section,
};
