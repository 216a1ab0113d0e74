//! The state that the steps of parsing share.

use std::{collections::HashMap, ops::Range};

use anyhow::{Context as _, Result};
use kcompat_btf::blob::Blob;
use object::{File, ObjectSection as _, SectionIndex, SymbolIndex};

use crate::program::{Object, budget::Budget};

pub const DAMAGED: &str = "the object is cut short or damaged; build or copy it again";

/// An object that is being parsed, with indexes from ELF's numbering to its own.
pub struct Reader<'a> {
    pub elf: &'a File<'a>,
    pub object: Object,
    /// The range of each code section in [`Object::code`].
    pub code: HashMap<SectionIndex, Range<usize>>,
    pub data: HashMap<SectionIndex, usize>,
    /// The maps, by the section and the offset of their definitions.
    pub maps: HashMap<(SectionIndex, u64), usize>,
    pub externs: HashMap<SymbolIndex, usize>,
    pub budget: Budget,
}

impl<'a> Reader<'a> {
    pub fn new(elf: &'a File<'a>, object: Object) -> Self {
        Self {
            elf,
            object,
            code: HashMap::new(),
            data: HashMap::new(),
            maps: HashMap::new(),
            externs: HashMap::new(),
            budget: Budget::default(),
        }
    }

    /// Returns the bytes of `section`, without copying them.
    pub fn contents(&self, section: &object::Section<'_, '_>) -> Result<Blob> {
        let (offset, len) = section.file_range().unwrap_or_default();
        let bytes = &self.object.bytes;
        bytes
            .slice(offset.try_into()?, len.try_into()?)
            .context(DAMAGED)
    }

    /// Returns the function that starts `offset` bytes into `section`.
    pub fn function_in(&self, section: SectionIndex, offset: u64) -> Option<usize> {
        let mut code = self.code.get(&section)?.clone();
        self.function_starting_at(code.nth((offset / 8).try_into().ok()?)?)
    }

    pub fn function_starting_at(&self, at: usize) -> Option<usize> {
        let functions = &self.object.functions;
        functions
            .binary_search_by_key(&at, |function| function.code.start)
            .ok()
    }
}
