//! Recovers `bpf_rules`: the helpers' prototypes, the kfunc sets, and the functions' aliases.

use std::{collections::BTreeMap, fmt::Write as _};

use kcompat_btf::{Btf, Kind, Type, TypeId};
use kcompat_releases::OwnRules;

use super::memory::Memory;

/// `BTF_SET8_START` leaves a symbol with this prefix and the set's name.
const SET_PREFIX: &str = "__BTF_ID__set8__";
/// The largest real set has about 150 entries.
const MAX_SET_LEN: u32 = 4096;
/// `BPF_BASE_TYPE_MASK`. The higher bits of a type are its flags.
const BASE_TYPE_MASK: u32 = 0xff;
const ARGUMENTS: u64 = 5;

/// Returns the lines of the prototypes and the kfuncs.
pub fn read(memory: &Memory<'_>) -> Option<String> {
    let btf = Btf::open(memory.btf()?.to_vec().into()).ok()?;
    let parts = [kfuncs(memory, &btf), prototypes(memory, &btf)];
    Some(parts.into_iter().flatten().collect())
}

/// A `struct btf_id_set8` has a count and flags, and then an id and flags for each function.
fn kfuncs(memory: &Memory<'_>, btf: &Btf) -> Option<String> {
    let mut kfuncs = BTreeMap::<_, String>::new();
    for (at, symbol) in memory.symbols() {
        let Some(set) = symbol.strip_prefix(SET_PREFIX) else {
            continue;
        };
        let len = memory.int(at).filter(|&len| len <= MAX_SET_LEN)?;
        for entry in (1..=u64::from(len)).map(|index| at.wrapping_add(8 * index)) {
            let (id, flags) = (memory.int(entry)?, memory.int(entry.wrapping_add(4))?);
            // The id of a function that was not built stays zero.
            if id != 0 {
                let Type::Function { name, .. } = btf.get_shallow(TypeId::new(id)).ok()? else {
                    return None;
                };
                write!(kfuncs.entry(name).or_default(), " {set}:{flags:x}").ok()?;
            }
        }
    }
    let line = |(name, sets)| format!("{}{name}{sets}\n", OwnRules::KFUNC);
    Some(kfuncs.into_iter().map(line).collect())
}

fn prototypes(memory: &Memory<'_>, btf: &Btf) -> Option<String> {
    let reader = PrototypeReader::new(memory, btf)?;
    let mut lines = BTreeMap::new();
    for (at, symbol) in memory.symbols() {
        // Functions have such names too, and so do weak stubs, which are all zero.
        if symbol.contains("_proto") && reader.is_prototype(at) {
            let key = symbol.trim_start_matches("bpf_").replace("_proto", "");
            lines.extend(reader.describe(at).map(|value| (key, value)));
        }
    }
    let line = |(key, value)| format!("{}{key} {value}\n", OwnRules::PROTOTYPE);
    Some(lines.into_iter().map(line).collect())
}

/// Reads a `struct bpf_func_proto` by the kernel's own layout and enums.
struct PrototypeReader<'a> {
    memory: &'a Memory<'a>,
    btf: &'a Btf,
    offsets: BTreeMap<&'a str, u64>,
    results: Names<'a>,
    arguments: Names<'a>,
    /// Empty before types had flags.
    flags: Names<'a>,
}

/// The first name of each value of an enum.
type Names<'a> = BTreeMap<u32, &'a str>;

fn names<'a>(btf: &'a Btf, name: &'a str) -> Option<Names<'a>> {
    let Type::Enum { values, .. } = btf.get(btf.find(Kind::Enum, name).next()?).ok()? else {
        return None;
    };
    let values = values.into_iter().rev();
    let values = values.filter(|(name, _)| !name.starts_with("__"));
    Some((values.filter_map(|(name, value)| Some((value.try_into().ok()?, name)))).collect())
}

/// Returns the offset of each member, those of anonymous members included.
fn offsets(btf: &Btf, root: TypeId) -> Option<BTreeMap<&str, u64>> {
    const MAX_RECORDS: usize = 16;
    let (mut offsets, mut pending) = (BTreeMap::new(), vec![(root, 0_u64)]);
    for _ in 0..MAX_RECORDS {
        let Some((id, start)) = pending.pop() else {
            return Some(offsets);
        };
        let Type::Record { fields, .. } = btf.get(id).ok()? else {
            return None;
        };
        for field in fields {
            let offset = start.checked_add(field.offset.0 / 8)?;
            match field.name {
                "" => pending.push((field.ty, offset)),
                name => drop(offsets.insert(name, offset)),
            }
        }
    }
    None
}

impl<'a> PrototypeReader<'a> {
    fn new(memory: &'a Memory<'a>, btf: &'a Btf) -> Option<Self> {
        Some(Self {
            memory,
            btf,
            offsets: offsets(btf, btf.find(Kind::Struct, "bpf_func_proto").next()?)?,
            results: names(btf, "bpf_return_type")?,
            arguments: names(btf, "bpf_arg_type")?,
            flags: names(btf, "bpf_type_flag").unwrap_or_default(),
        })
    }

    fn member(&self, at: u64, name: &str) -> Option<u64> {
        at.checked_add(*self.offsets.get(name)?)
    }

    /// Whether the variable at `at` begins with a pointer to a function.
    fn is_prototype(&self, at: u64) -> bool {
        let function = self
            .member(at, "func")
            .and_then(|at| self.memory.pointer(at));
        function.is_some_and(|function| self.memory.is_function(function))
    }

    /// Returns the value that `tables/prototypes.txt` of `kcompat_releases` would have.
    fn describe(&self, at: u64) -> Option<String> {
        let mut words = vec![self.describe_type(at, "ret", &self.results)?];
        for number in 1..=ARGUMENTS {
            words.push(self.describe_type(at, &format!("arg{number}"), &self.arguments)?);
        }
        while words.pop_if(|word| word == "DONTCARE").is_some() {}
        for flag in ["gpl_only", "pkt_access", "might_sleep"] {
            let byte = self.member(at, flag).and_then(|at| self.memory.int(at));
            match byte.map(|int| int.to_le_bytes()[0]) {
                None | Some(0) => {}
                Some(1) => words.push(flag.into()),
                Some(_) => return None,
            }
        }
        Some(words.join(" "))
    }

    fn describe_type(&self, at: u64, place: &str, bases: &Names<'_>) -> Option<String> {
        let value = self
            .memory
            .int(self.member(at, &format!("{place}_type"))?)?;
        let (_, base) = bases.get(&(value & BASE_TYPE_MASK))?.split_once('_')?;
        let bits = (0..u32::BITS).map(|bit| 1 << bit);
        let bits = bits.filter(|bit| value & !BASE_TYPE_MASK & bit != 0);
        let mut flags =
            (bits.map(|bit| self.flags.get(&bit).copied())).collect::<Option<Vec<_>>>()?;
        flags.sort_unstable();
        let text = [&[base], &flags[..]].concat().join("|");

        // An argument's size shares its place with the pointer to its struct's id.
        let slot = self.member(at, &format!("{place}_btf_id"));
        if flags.contains(&"MEM_FIXED_SIZE") {
            return Some(format!("{text}#{}", self.memory.int(slot?)?));
        }
        let id = slot.and_then(|slot| self.memory.int(self.memory.pointer(slot)?));
        match id.map(|id| self.btf.name_of(TypeId::new(id))) {
            Some(name) if !name.is_empty() => Some(format!("{text}:{name}")),
            _ => Some(text),
        }
    }
}
