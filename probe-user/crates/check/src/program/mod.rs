//! Parses an eBPF object, and analyses its programs.
//!
//! The code of all sections is in one list, and an instruction is identified by its index in that
//! list, which is called `at`. [`core_relo`] computes CO-RE relocations against a kernel's types,
//! and [`flow`] finds the instructions that are reachable afterwards.

mod budget;
pub mod compiled;
mod complexity;
pub mod core_relo;
mod defect;
pub mod flow;
pub mod insn;
mod line_info;
mod map_definition;
mod maps;
mod model;
mod parse;
pub mod section;
pub(crate) mod tnum;

pub use self::{
    budget::TooLarge,
    defect::{CoreDefect, Defect, DefectKind, DefectScope},
    map_definition::{Binding, LegacyLength, MapDefinition},
    maps::Map,
    model::{
        DataSection, Extern, ExternKind, Function, Global, Linkage, Object, Program, Reference,
        StructOps,
    },
    parse::EmptyObject,
};
