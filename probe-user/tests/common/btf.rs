//! Builds small BTF files, valid or not, in the format of the kernel's `Documentation/bpf/btf.rst`.

/// A BTF type id. 0 is `void`.
pub type Id = u32;

/// The `BTF_KIND_*` constants.
pub mod kind {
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
    pub const FUNC: u32 = 12;
    pub const FUNC_PROTO: u32 = 13;
    pub const FLOAT: u32 = 16;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// `kind_flag`, to be or-ed with a kind.
pub const FLAG: u32 = 0x80;

/// A builder of one BTF file.
#[derive(Clone, Debug)]
pub struct Btf {
    words: Vec<u32>,
    strings: Vec<u8>,
    first_string: u32,
    next: Id,
}

impl Btf {
    /// The id of `int` in a file started with [`Self::new`].
    pub const INT: Id = 1;
    /// The id of `long int` in a file started with [`Self::new`].
    pub const LONG: Id = 2;

    /// A vmlinux with no types.
    pub fn empty() -> Self {
        Self {
            words: Vec::new(),
            strings: vec![0],
            first_string: 0,
            next: 1,
        }
    }

    /// A 64-bit vmlinux that has [`Self::INT`] and [`Self::LONG`].
    pub fn new() -> Self {
        let mut btf = Self::empty();
        btf.int("int", 4);
        btf.int("long int", 8);
        btf
    }

    /// Starts split BTF for a module, with this file's current types as its base.
    pub fn module(&self) -> Self {
        Self {
            words: Vec::new(),
            strings: Vec::new(),
            first_string: self.strings.len() as u32,
            next: self.next,
        }
    }

    /// Returns the id that the next type will get.
    pub fn next_id(&self) -> Id {
        self.next
    }

    /// Adds a string, and returns its offset.
    pub fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let offset = self.first_string + self.strings.len() as u32;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }

    /// Adds a type of any kind. `items` is its `vlen`, and `rest` is its size or type followed by
    /// its trailing data.
    pub fn add(&mut self, kind: u32, name: &str, items: usize, rest: &[u32]) -> Id {
        let name = self.string(name);
        self.words.extend([name, kind << 24 | items as u32]);
        self.words.extend(rest);
        self.next += 1;
        self.next - 1
    }

    /// A signed integer.
    pub fn int(&mut self, name: &str, size: u32) -> Id {
        self.add(kind::INT, name, 0, &[size, (1 << 24) | (size * 8)])
    }

    /// An integer with the bits of `BTF_INT_ENCODING`: 1 is signed, and 4 is bool.
    pub fn encoded_int(&mut self, name: &str, size: u32, encoding: u32) -> Id {
        self.add(kind::INT, name, 0, &[size, (encoding << 24) | (size * 8)])
    }

    pub fn pointer(&mut self, to: Id) -> Id {
        self.add(kind::PTR, "", 0, &[to])
    }

    pub fn typedef(&mut self, name: &str, target: Id) -> Id {
        self.add(kind::TYPEDEF, name, 0, &[target])
    }

    pub fn array(&mut self, element: Id, len: u32) -> Id {
        self.add(kind::ARRAY, "", 0, &[0, element, Self::INT, len])
    }

    /// A struct. Each member is a name, a type and an offset in bits; see also [`bitfield`].
    pub fn structure(&mut self, name: &str, size: u32, members: &[(&str, Id, u32)]) -> Id {
        self.record(kind::STRUCT, name, size, members)
    }

    pub fn union(&mut self, name: &str, size: u32, members: &[(&str, Id, u32)]) -> Id {
        self.record(kind::UNION, name, size, members)
    }

    fn record(&mut self, kind: u32, name: &str, size: u32, members: &[(&str, Id, u32)]) -> Id {
        let (mut rest, mut flag) = (vec![size], 0);
        for &(name, ty, offset) in members {
            rest.extend([self.string(name), ty, offset]);
            flag |= if offset >> 24 == 0 { 0 } else { FLAG };
        }
        self.add(kind | flag, name, members.len(), &rest)
    }

    /// A 4-byte enum, which is signed if a value is negative.
    pub fn enumeration(&mut self, name: &str, values: &[(&str, i32)]) -> Id {
        let (mut rest, mut flag) = (vec![4], 0);
        for &(name, value) in values {
            rest.extend([self.string(name), value.cast_unsigned()]);
            flag |= if value < 0 { FLAG } else { 0 };
        }
        self.add(kind::ENUM | flag, name, values.len(), &rest)
    }

    pub fn enum64(&mut self, name: &str, values: &[(&str, u64)]) -> Id {
        let mut rest = vec![8];
        for &(name, value) in values {
            rest.extend([self.string(name), value as u32, (value >> 32) as u32]);
        }
        self.add(kind::ENUM64, name, values.len(), &rest)
    }

    /// A last parameter of `("", 0)` stands for `...`.
    pub fn prototype(&mut self, returns: Id, parameters: &[(&str, Id)]) -> Id {
        let mut rest = vec![returns];
        for &(name, ty) in parameters {
            rest.extend([self.string(name), ty]);
        }
        self.add(kind::FUNC_PROTO, "", parameters.len(), &rest)
    }

    pub fn function(&mut self, name: &str, returns: Id, parameters: &[(&str, Id)]) -> Id {
        let prototype = self.prototype(returns, parameters);
        self.add(kind::FUNC, name, 0, &[prototype])
    }

    /// Encodes the file as little-endian.
    pub fn bytes(&self) -> Vec<u8> {
        self.encode(u32::to_le_bytes, &[])
    }

    pub fn big_endian(&self) -> Vec<u8> {
        self.encode(u32::to_be_bytes, &[])
    }

    /// Encodes the file with the 32-byte header of Linux 7.1, and `layout` as its layout section.
    pub fn with_layout(&self, layout: &[u8]) -> Vec<u8> {
        self.encode(u32::to_le_bytes, layout)
    }

    fn encode(&self, word: fn(u32) -> [u8; 4], layout: &[u8]) -> Vec<u8> {
        let (types, extra) = (self.words.len() as u32 * 4, layout.len() as u32);
        let mut header = vec![24, 0, types, types + extra, self.strings.len() as u32];
        if !layout.is_empty() {
            header[0] = 32;
            header.extend([types, extra]);
        }
        let mut file: Vec<_> = word(0xeb9f).into_iter().filter(|&byte| byte != 0).collect();
        file.extend([1, 0]);
        file.extend(
            header
                .iter()
                .chain(&self.words)
                .flat_map(|&value| word(value)),
        );
        file.extend(layout.iter().chain(&self.strings));
        file
    }
}

/// Encodes the offset of a bitfield member that is `width` bits wide.
pub fn bitfield(offset: u32, width: u32) -> u32 {
    width << 24 | offset
}
