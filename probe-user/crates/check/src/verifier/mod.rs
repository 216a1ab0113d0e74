//! What the kernel's verifier refuses. Some of it counts wherever it stands, and the rest only in
//! code that is still reachable once load-time constants are known.

mod all_code;
mod env;
mod helpers;
mod instructions;
mod maps;
mod model;
mod reachable;

pub use self::{
    all_code::check_all_code, maps::check_map_creation, reachable::check_reachable_code,
};
