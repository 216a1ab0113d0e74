//! One type record, read in place. See "Type Encoding" in the kernel's `Documentation/bpf/btf.rst`.

use anyhow::{Result, bail};

use crate::TypeId;

const BTF_INT_SIGNED: u32 = 1;
const BTF_INT_BOOL: u32 = 4;

/// The `BTF_KIND_*` constants.
pub(crate) mod kind {
    pub const INT: u32 = 1;
    pub const PTR: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FWD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNC: u32 = 12;
    pub const FUNC_PROTO: u32 = 13;
    pub const VAR: u32 = 14;
    pub const DATASEC: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// Reads the 32-bit word at `at`, or 0 if it lies outside `file`.
pub(crate) fn word(file: &[u8], at: usize, big_endian: bool) -> u32 {
    let bytes = file.get(at..).and_then(|rest| rest.first_chunk()).copied();
    match (bytes.unwrap_or_default(), big_endian) {
        (bytes, true) => u32::from_be_bytes(bytes),
        (bytes, false) => u32::from_le_bytes(bytes),
    }
}

/// A `struct btf_member`, less its name.
#[derive(Clone, Copy)]
pub(crate) struct RawMember {
    pub ty: TypeId,
    pub bit_offset: u32,
    /// `None` if the struct has no `kind_flag`, and 0 if the member is not a bitfield.
    pub bitfield_size: Option<u32>,
}

/// A `struct btf_type` and the data that follows it. An accessor for another kind's data returns
/// a meaningless number, and never panics.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub bytes: &'a [u8],
    pub big_endian: bool,
}

impl Record<'_> {
    /// Returns the record's `index`th 32-bit word.
    pub fn word(self, index: usize) -> u32 {
        word(self.bytes, index * 4, self.big_endian)
    }

    pub fn name_offset(self) -> u32 {
        self.word(0)
    }

    pub fn kind(self) -> u32 {
        (self.word(1) >> 24) & 0x7f
    }

    /// Returns the number of members, enumerators or parameters that follow.
    pub fn vlen(self) -> usize {
        (self.word(1) & 0xffff) as usize
    }

    /// Marks a struct with bitfield sizes, a signed enum, or the forward declaration of a union.
    pub fn kind_flag(self) -> bool {
        self.word(1) >> 31 == 1
    }

    /// Returns the size in bytes, for the kinds that have one.
    pub fn size(self) -> u32 {
        self.word(2)
    }

    /// Returns the referenced type, for the kinds that have no size.
    pub fn type_id(self) -> TypeId {
        TypeId(self.word(2))
    }

    /// Returns the `BTF_INT_*` flags of an integer.
    pub fn int_encoding(self) -> u32 {
        self.word(3) >> 24
    }

    pub fn is_signed_int(self) -> bool {
        self.int_encoding() & BTF_INT_SIGNED != 0
    }

    pub fn is_bool_int(self) -> bool {
        self.int_encoding() & BTF_INT_BOOL != 0
    }

    pub fn int_offset(self) -> u32 {
        (self.word(3) >> 16) & 0xff
    }

    pub fn int_bits(self) -> u32 {
        self.word(3) & 0xff
    }

    pub fn array_element(self) -> TypeId {
        TypeId(self.word(3))
    }

    pub fn array_len(self) -> u32 {
        self.word(5)
    }

    pub fn member_name_offset(self, index: usize) -> u32 {
        self.word(3 + 3 * index)
    }

    pub fn member(self, index: usize) -> RawMember {
        let (offset, has_size) = (self.word(5 + 3 * index), self.kind_flag());
        RawMember {
            ty: TypeId(self.word(4 + 3 * index)),
            bit_offset: if has_size { offset & 0xff_ffff } else { offset },
            bitfield_size: has_size.then_some(offset >> 24),
        }
    }

    /// Whether this is a struct or a union.
    pub fn is_composite(self) -> bool {
        matches!(self.kind(), kind::STRUCT | kind::UNION)
    }

    /// Whether this is a typedef, a qualifier or a type tag.
    pub fn is_alias(self) -> bool {
        use kind::*;
        matches!(
            self.kind(),
            TYPEDEF | VOLATILE | CONST | RESTRICT | TYPE_TAG
        )
    }

    /// Whether this is a type in C's sense, and not a function, variable, section or declaration tag.
    pub fn is_c_type(self) -> bool {
        use kind::*;
        !matches!(self.kind(), FUNC | VAR | DATASEC | DECL_TAG)
    }

    /// Returns the record's length in 32-bit words.
    pub fn word_count(self) -> Result<usize> {
        /// For each kind, the words that follow once and those that follow for each item.
        const TAILS: [Option<(u8, u8)>; 20] = {
            use kind::*;
            let (mut tails, mut kind) = ([None; 20], INT);
            while kind <= ENUM64 {
                tails[kind as usize] = Some(match kind {
                    INT | VAR | DECL_TAG => (1, 0),
                    ARRAY => (3, 0),
                    ENUM | FUNC_PROTO => (0, 2),
                    STRUCT | UNION | DATASEC | ENUM64 => (0, 3),
                    _ => (0, 0),
                });
                kind += 1;
            }
            tails
        };
        // A table, because a branch on the kind is mispredicted for every other record.
        let Some(&Some((once, each))) = TAILS.get(self.kind() as usize) else {
            bail!(
                "the BTF has a type of unknown kind {}: it is damaged, or newer than this kcompat",
                self.kind()
            );
        };
        Ok(3 + usize::from(once) + usize::from(each) * self.vlen())
    }

    /// Returns the indices of the words that hold string offsets.
    pub fn name_words(self) -> impl Iterator<Item = usize> + use<> {
        use kind::*;
        let (stride, count) = match self.kind() {
            ENUM | FUNC_PROTO => (2, self.vlen()),
            STRUCT | UNION | ENUM64 => (3, self.vlen()),
            _ => (1, 0),
        };
        std::iter::once(0).chain((3..).step_by(stride).take(count))
    }

    /// Returns the indices of the words that hold type ids.
    pub fn type_words(self) -> impl Iterator<Item = usize> + use<> {
        use kind::*;
        let (first, stride, count) = match self.kind() {
            INT | FLOAT | ENUM | ENUM64 | FWD => (0, 1, 0),
            ARRAY => (3, 1, 2),
            STRUCT | UNION => (4, 3, self.vlen()),
            DATASEC => (3, 3, self.vlen()),
            FUNC_PROTO => (2, 2, 1 + self.vlen()),
            _ => (2, 1, 1),
        };
        (first..).step_by(stride).take(count)
    }

    /// Returns the offset of the record's name, then those of its members' names.
    pub fn name_offsets(self) -> impl Iterator<Item = u32> {
        self.name_words().map(move |at| self.word(at))
    }

    /// Returns the types that the record refers to.
    pub fn type_ids(self) -> impl Iterator<Item = TypeId> {
        self.type_words().map(move |at| TypeId(self.word(at)))
    }
}
