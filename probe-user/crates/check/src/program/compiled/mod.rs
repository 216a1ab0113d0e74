//! The structs that an object was compiled with. Without CO-RE, their offsets are fixed in its code.

mod btf;
mod dwarf;
mod types;

use anyhow::Result;
use kcompat_btf::Btf;

pub use self::types::{CompiledTypes, Leaf, Member, MembersRead, Struct};
use super::budget::TooLarge;

/// Reads the structs from the DWARF in the ELF `file`, or from `btf` if there is none.
pub(super) fn read(file: &[u8], btf: Option<&Btf>) -> Result<CompiledTypes> {
    let from_dwarf = dwarf::read(file).map_err(|error| {
        let fault = if error.is::<TooLarge>() {
            "too large"
        } else {
            "damaged"
        };
        error.context(format!("its DWARF is {fault}"))
    });
    match (from_dwarf?, btf) {
        (Some(types), _) => Ok(types),
        (None, Some(btf)) => btf::read(btf),
        (None, None) => Ok(CompiledTypes::default()),
    }
}
