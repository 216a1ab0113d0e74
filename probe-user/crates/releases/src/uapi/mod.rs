//! The enums of the eBPF API: program types, attach types, map types and helpers.

mod enumerator;
mod names;

pub use self::{
    enumerator::{Enumerator, UapiEnum},
    names::{AttachType, Helper, MapType, ProgramType},
};
