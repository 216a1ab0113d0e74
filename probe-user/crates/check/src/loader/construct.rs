//! The things in an object that at least one loader refuses.

use kcompat_releases::uapi::MapType;

/// Something that an object has or does. A `String` is the name of the item.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Construct {
    /// A program's section of this name.
    Section(String),
    /// A program whose symbol is local.
    StaticProgram(String),
    /// Code refers to data in this section.
    DataSection(String),
    /// A struct_ops variable in this section.
    StructOps(String),

    /// A `struct bpf_map_def` in the section `maps`.
    LegacyMap(String),
    /// Such a definition with fewer than five words.
    ShortLegacyMap(String),
    /// Such a definition with more than five words, and not only zeros in those.
    ExtendedLegacyMap(String),
    StaticMap {
        name: String,
        is_used: bool,
    },
    /// A weak map that code refers to.
    WeakMap(String),
    /// A member of a map's definition that not every loader reads.
    MapMember {
        map: String,
        member: String,
    },
    /// A member that they all read, written with `__ulong`.
    WideMapMember {
        map: String,
        member: String,
    },
    /// A program array with the member `values`.
    InitialisedProgramArray(String),
    /// A map of maps that does not define its inner map.
    NoInnerMap(String),
    /// A map of this type.
    MapType(String, MapType),
    /// A ring buffer whose size is not a power of two of pages.
    UnroundedRingBuffer(String),
    /// A map with a BTF type for only one of its key and its value, which the kernel refuses.
    HalfTypedMap(String),
    /// A map that needs a value size and has none.
    UnsizedValue(String),
    /// A floating-point type in the BTF of this map, variable or function, which the kernel refuses.
    Float(String),

    /// A `__kconfig` or a `__ksym`.
    Extern(String),
    WeakKconfig(String),
    /// `LINUX_HAS_BPF_COOKIE`.
    CookieKconfig(String),
    /// One of the `LINUX_*` values, declared through a typedef, a qualifier or with another size.
    IndirectKconfig(String),
    /// An option of `y` or `m`, declared as a `char`.
    CharKconfig(String),
    /// A `__ksym` variable that is anything but a plain `void`.
    TypedKsym(String),
    /// A kfunc whose name has a `___flavour` suffix.
    KfuncFlavour(String),
    /// A weak kfunc that the kernel has with another prototype.
    MismatchedWeakKfunc(String),

    /// `bpf_core_type_matches` of this type.
    TypeMatches(String),

    /// `MODULE:FUNCTION` as a kprobe's target, in its section's name or from the application.
    KprobeModulePrefix {
        target: String,
        is_in_section: bool,
    },
    /// `MODULE:FUNCTION` as a target that is looked up in BTF.
    BtfModulePrefix(String),
    /// A target that only a module's BTF has.
    ModuleBtfTarget(String),
    /// A target whose name the BTF has twice.
    AmbiguousBtfTarget(String),
}

impl Construct {
    /// Returns the name of the section, program, map, symbol, type or target.
    pub fn subject(&self) -> &str {
        use Construct::*;
        match self {
            Section(name)
            | StaticProgram(name)
            | DataSection(name)
            | StructOps(name)
            | LegacyMap(name)
            | ShortLegacyMap(name)
            | ExtendedLegacyMap(name)
            | StaticMap { name, .. }
            | WeakMap(name)
            | MapMember { map: name, .. }
            | WideMapMember { map: name, .. }
            | InitialisedProgramArray(name)
            | NoInnerMap(name)
            | MapType(name, _)
            | UnroundedRingBuffer(name)
            | HalfTypedMap(name)
            | UnsizedValue(name)
            | Float(name)
            | Extern(name)
            | WeakKconfig(name)
            | CookieKconfig(name)
            | IndirectKconfig(name)
            | CharKconfig(name)
            | TypedKsym(name)
            | KfuncFlavour(name)
            | MismatchedWeakKfunc(name)
            | TypeMatches(name)
            | KprobeModulePrefix { target: name, .. }
            | BtfModulePrefix(name)
            | ModuleBtfTarget(name)
            | AmbiguousBtfTarget(name) => name,
        }
    }
}
