//! A model of the verifier's type rules: pointers, bounds, arguments, references and results.
//!
//! Like the verifier it follows each path with exact types, merges no states, and stops at the
//! first refusal. It also stops at the first thing that it has no rules for, so a program passes
//! only if all that it does was checked. It assumes a privileged loader.
//!
//! | Modules | Job |
//! |---|---|
//! | `explore`, `checkpoints`, `subsume`, `usage` | Walk the paths, and prune those that are covered |
//! | `state`, `value`, `scalar` | What is known on one path |
//! | `alu`, `branch` | Arithmetic and jumps |
//! | `memory`, `stack`, `context`, `structs` | Loads and stores |
//! | `call` | Helpers, kfuncs and subprograms |
//! | `cfg`, `exit`, `depth` | The shape of the code, results, and the depth of calls and stack |
//! | `types`, `maps`, `fields` | The kernel's and the object's types |

mod alu;
mod branch;
mod call;
mod cfg;
mod checkpoints;
mod context;
mod depth;
mod exit;
mod explore;
mod fields;
mod maps;
mod memory;
mod scalar;
mod stack;
mod state;
mod stop;
mod structs;
mod subsume;
mod types;
mod usage;
mod value;
mod verifier;

pub use self::{explore::verify, stop::Stop};
