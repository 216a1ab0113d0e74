//! Whether a program's reads of its context and of kernel memory get what the program expects.

pub mod arguments;
mod declared;
mod enum_values;
pub mod fixed_offsets;
pub mod record;
pub mod registers;
