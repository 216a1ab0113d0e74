//! Reads an image as it would lie in memory, by addresses, symbols and pointers.

use std::{collections::HashMap, ops::Range};

use super::{kallsyms::Table, word::word_at};
use crate::arch::Arch;

const R_AARCH64_RELATIVE: u64 = 1027;

/// A decompressed kernel.
pub struct Image<'a> {
    pub bytes: &'a [u8],
    /// The address and the byte range of each segment. A flat image's addresses are its offsets.
    pub segments: Vec<(u64, Range<usize>)>,
    /// The addresses of its BTF.
    pub btf: Range<u64>,
    pub big_endian: bool,
    pub arch: Option<Arch>,
}

/// A little-endian 64-bit image whose symbols have their addresses.
pub struct Memory<'a> {
    pub image: &'a Image<'a>,
    /// In the order of their addresses.
    symbols: Vec<(u64, &'a str)>,
    /// Those of them that are functions.
    functions: Vec<(u64, &'a str)>,
    by_name: HashMap<&'a str, u64>,
    /// The pointers that the image holds only as relocations, by link-time address.
    relocations: HashMap<u64, u64>,
    /// A link-time address minus the address that is used here.
    slide: u64,
}

impl<'a> Memory<'a> {
    /// Returns `None` unless the symbols agree with the address of the BTF, and with pointers in
    /// the image.
    pub fn new(image: &'a Image<'a>, table: &'a Table<'_>) -> Option<Self> {
        let names = || table.symbols.iter().map(|symbol| symbol.name.as_str());
        let [start, stop] =
            ["__start_BTF", "__stop_BTF"].map(|wanted| names().position(|name| name == wanted));
        let (start, stop, len) = (start?, stop?, image.btf.end.wrapping_sub(image.btf.start));
        let addresses = table
            .candidate_addresses()
            .find(|all| (all[stop] - all[start]).cast_unsigned() == len)?;
        let origin = image.btf.start.wrapping_add_signed(-addresses[start]);
        let absolute = addresses
            .iter()
            .map(|&address| origin.checked_add_signed(address));
        let functions = (absolute.clone().zip(&table.symbols))
            .filter(|(_, symbol)| matches!(symbol.class, 't' | 'T' | 'w' | 'W'))
            .filter_map(|(at, symbol)| Some((at?, symbol.name.as_str())))
            .collect();
        let symbols: Vec<_> = absolute
            .zip(names())
            .filter_map(|(at, name)| Some((at?, name)))
            .collect();

        let mut memory = Self {
            image,
            by_name: symbols.iter().map(|&(at, name)| (name, at)).collect(),
            symbols,
            functions,
            relocations: relocations(image),
            slide: 0,
        };
        memory.slide = memory.find_slide()?;
        Some(memory)
    }

    /// Derives the slide from a few `__event_NAME` symbols, each of which points to `event_NAME`.
    fn find_slide(&self) -> Option<u64> {
        let pairs = self.symbols.iter().filter_map(|&(slot, name)| {
            let target = name
                .strip_prefix("__")
                .filter(|rest| rest.starts_with("event_"))?;
            Some((slot, self.address_of(target)?))
        });
        let pairs: Vec<_> = pairs.take(8).collect();
        let &(slot, target) = pairs.first()?;
        let relocated = self.relocations.iter().filter_map(|(place, value)| {
            (value.wrapping_sub(*place) == target.wrapping_sub(slot)).then_some(*value)
        });
        let mut slides = self
            .word(slot)
            .into_iter()
            .chain(relocated)
            .map(|to| to.wrapping_sub(target));
        slides.find(|&slide| {
            let holds =
                |&(slot, target): &(u64, u64)| self.pointer_with(slide, slot) == Some(target);
            slide % 4096 == 0 && pairs.iter().all(holds)
        })
    }

    pub fn symbols(&self) -> impl Iterator<Item = (u64, &'a str)> {
        self.symbols.iter().copied()
    }

    pub fn functions(&self) -> &[(u64, &'a str)] {
        &self.functions
    }

    pub fn is_function(&self, address: u64) -> bool {
        (self
            .functions
            .binary_search_by_key(&address, |symbol| symbol.0))
        .is_ok()
    }

    pub fn btf(&self) -> Option<&'a [u8]> {
        let Range { start, end } = self.image.btf;
        self.bytes_at(start)?
            .get(..usize::try_from(end.checked_sub(start)?).ok()?)
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.by_name.get(name).copied()
    }

    /// Returns the symbols at the highest address that is not above `address`. The kernel uses the
    /// first of them.
    pub fn symbols_around(&self, address: u64) -> &[(u64, &'a str)] {
        let below = &self.symbols[..self.symbols.partition_point(|symbol| symbol.0 <= address)];
        let last = below.last().map_or(0, |symbol| symbol.0);
        &below[below.partition_point(|symbol| symbol.0 < last)..]
    }

    /// Returns the name, without `prefix`, of the symbol at `address` that has that prefix.
    pub fn name_at(&self, address: u64, prefix: &str) -> Option<&'a str> {
        let mut exact = self
            .symbols_around(address)
            .iter()
            .filter(|symbol| symbol.0 == address);
        exact.find_map(|(_, name)| name.strip_prefix(prefix)?.split('.').next())
    }

    /// Returns the pointers between two addresses, with `None` for a null pointer.
    pub fn pointers(&self, start: u64, stop: u64) -> Option<impl Iterator<Item = Option<u64>>> {
        let len = usize::try_from(stop.checked_sub(start)?).ok()?;
        self.bytes_at(start)?.get(..len)?;
        Some((start..stop).step_by(8).map(|at| self.pointer(at)))
    }

    /// Returns the address of the first symbol after `address`.
    pub fn next_symbol(&self, address: u64) -> Option<u64> {
        let index = self.symbols.partition_point(|symbol| symbol.0 <= address);
        Some(self.symbols.get(index)?.0)
    }

    pub fn pointer(&self, at: u64) -> Option<u64> {
        self.pointer_with(self.slide, at)
    }

    fn pointer_with(&self, slide: u64, at: u64) -> Option<u64> {
        let relocated = self.relocations.get(&at.wrapping_add(slide)).copied();
        let linked = relocated.or_else(|| self.word(at)).filter(|&to| to != 0)?;
        Some(linked.wrapping_sub(slide))
    }

    pub fn string(&self, at: u64) -> Option<&'a str> {
        word_at(self.bytes_at(at)?)
    }

    pub fn int(&self, at: u64) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes_at(at)?.first_chunk()?))
    }

    fn word(&self, at: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes_at(at)?.first_chunk()?))
    }

    fn bytes_at(&self, address: u64) -> Option<&'a [u8]> {
        self.image.segments.iter().find_map(|(start, range)| {
            let offset = usize::try_from(address.checked_sub(*start)?).ok()?;
            let rest = self.image.bytes.get(range.clone())?.get(offset..)?;
            (!rest.is_empty()).then_some(rest)
        })
    }
}

/// arm64 leaves its pointers zero and lists them as `Elf64_Rela`, unless it was linked with RELR.
fn relocations(image: &Image<'_>) -> HashMap<u64, u64> {
    if image.arch != Some(Arch::Arm64) {
        return HashMap::new();
    }
    let entry = |words: &[[u8; 8]]| {
        let [place, kind, value] = [0, 1, 2].map(|index| u64::from_le_bytes(words[index]));
        (kind == R_AARCH64_RELATIVE && place >> 48 == 0xffff).then_some((place, value))
    };
    image
        .bytes
        .as_chunks()
        .0
        .windows(3)
        .filter_map(entry)
        .collect()
}
