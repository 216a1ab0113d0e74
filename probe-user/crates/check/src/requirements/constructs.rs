//! Finds what the loader refuses in an object, whichever of its programs are loaded.

use kcompat_btf::{Btf, Type};
use kcompat_kernel::Kernel;
use kcompat_releases::uapi::MapType;
use kcompat_report::Verdict;

use crate::{
    diagnostic::{self, Diagnostic, LoaderFault, Problem},
    load::ObjectLoad,
    loader::Construct,
    program::{
        Binding, Extern, ExternKind, LegacyLength, Map, MapDefinition, Object, Reference,
        core_relo::RelocationKind,
    },
};

/// The members of a map's definition that every loader reads.
const COMMON_MEMBERS: [&str; 10] = [
    "type",
    "key",
    "key_size",
    "value",
    "value_size",
    "values",
    "max_entries",
    "map_flags",
    "map_extra",
    "pinning",
];

/// The constructs of one item, and the instruction that shows it best.
pub struct Item {
    pub constructs: Vec<Construct>,
    at: Option<usize>,
}

pub fn check(load: &ObjectLoad<'_>) -> impl Iterator<Item = Diagnostic> {
    let object = load.object;
    items(load).into_iter().filter_map(|item| {
        let mut refusal = diagnostic::refusal(object.loader, &item.constructs)?;
        // The application may well set the size.
        if let Problem::Loader(LoaderFault::Refuses(_, Construct::UnsizedValue(_))) =
            refusal.problem
        {
            refusal.verdict = Verdict::Unknown;
        }
        Some(refusal.at(item.at.and_then(|at| object.location(at))))
    })
}

pub fn items(load: &ObjectLoad<'_>) -> Vec<Item> {
    let (object, uses) = (load.object, FirstUses::of(load.object));
    let mut items = Vec::new();
    let mut add = |constructs, at| items.push(Item { constructs, at });
    for program in &object.programs {
        let start = Some(object.functions[program.function].code.start);
        add(
            vec![Construct::Section(program.section.name.clone())],
            start,
        );
        if program.is_static {
            add(vec![Construct::StaticProgram(program.name.clone())], start);
        }
    }
    for ops in &object.struct_ops {
        add(vec![Construct::StructOps(ops.section.clone())], None);
    }
    for (data, at) in object.data.iter().zip(uses.data) {
        if at.is_some() {
            add(vec![Construct::DataSection(data.name.clone())], at);
        }
    }
    for (index, (map, definition)) in object.maps.iter().zip(&object.map_definitions).enumerate() {
        let mut constructs = of_definition(map, definition, uses.maps[index].is_some());
        if load.left_out_maps[index].is_none() {
            constructs.extend(of_creation(load.facts.kernel, map, definition));
        }
        add(constructs, None);
    }
    for (symbol, at) in object.externs.iter().zip(uses.externs) {
        add(of_extern(object.btf.as_ref(), symbol, at.is_some()), at);
    }
    for (relocation, at) in object.relocations.iter().zip(uses.relocations) {
        if relocation.kind == RelocationKind::TypeMatches {
            add(vec![Construct::TypeMatches(relocation.path.clone())], at);
        }
    }
    items
}

/// The first instruction that refers to each item of an object.
struct FirstUses {
    data: Vec<Option<usize>>,
    maps: Vec<Option<usize>>,
    externs: Vec<Option<usize>>,
    relocations: Vec<Option<usize>>,
}

impl FirstUses {
    fn of(object: &Object) -> Self {
        let mut uses = Self {
            data: vec![None; object.data.len()],
            maps: vec![None; object.maps.len()],
            externs: vec![None; object.externs.len()],
            relocations: vec![None; object.relocations.len()],
        };
        for at in object.functions.iter().flat_map(|each| each.code.clone()) {
            let first = match object.references[at] {
                Reference::Data { section, .. } => &mut uses.data[section],
                Reference::Map(index) => &mut uses.maps[index],
                Reference::Extern(index) => &mut uses.externs[index],
                Reference::Relocation(index) => &mut uses.relocations[index],
                Reference::Function(_) | Reference::None => continue,
            };
            first.get_or_insert(at);
        }
        uses
    }
}

/// Returns what a loader meets when it parses a map's definition.
fn of_definition(map: &Map, definition: &MapDefinition, is_used: bool) -> Vec<Construct> {
    let name = || map.name.clone();
    let mut all = Vec::from_iter(definition.legacy.map(|_| Construct::LegacyMap(name())));
    all.extend(match definition.legacy {
        Some(LegacyLength::Short) => Some(Construct::ShortLegacyMap(name())),
        Some(LegacyLength::Extended) => Some(Construct::ExtendedLegacyMap(name())),
        _ => None,
    });
    all.extend(match definition.binding {
        Binding::Local => Some(Construct::StaticMap {
            name: name(),
            is_used,
        }),
        Binding::Weak if is_used => Some(Construct::WeakMap(name())),
        _ => None,
    });
    // Two of each kind are enough to tell the loaders apart.
    let members = |is_common: bool| {
        let all = definition.members.iter();
        all.filter(move |each| COMMON_MEMBERS.contains(&&*each.name) == is_common)
    };
    all.extend(members(false).take(2).map(|each| Construct::MapMember {
        map: name(),
        member: each.name.clone(),
    }));
    all.extend(
        (members(true).filter(|each| each.is_wide).take(2)).map(|each| Construct::WideMapMember {
            map: name(),
            member: each.name.clone(),
        }),
    );
    if MapType::from_number(map.kind) == Some(MapType::ProgArray) && definition.has_member("values")
    {
        all.push(Construct::InitialisedProgramArray(name()));
    }
    all
}

/// Returns what a loader has to make up for, or to know, when it creates a map.
fn of_creation(kernel: &Kernel, map: &Map, definition: &MapDefinition) -> Vec<Construct> {
    use MapType::*;
    let Some(map_type) = MapType::from_number(map.kind) else {
        return Vec::new();
    };
    let (name, size) = (map.name.clone(), map.max_entries);
    let is_plain = matches!(
        map_type,
        Hash | Array | PercpuHash | PercpuArray | LruHash | LruPercpuHash | LpmTrie
    );
    let flaw = match map_type {
        Ringbuf | UserRingbuf
            if size != 0 && !(size.is_power_of_two() && size >= page_size(kernel)) =>
        {
            Some(Construct::UnroundedRingBuffer(name))
        }
        ArrayOfMaps | HashOfMaps if !definition.has_member("values") => {
            Some(Construct::NoInnerMap(name))
        }
        _ if (is_plain || map_type == StackTrace) && !definition.has_value_size => {
            Some(Construct::UnsizedValue(name))
        }
        _ if is_plain && definition.key_type.is_some() != definition.value_type.is_some() => {
            Some(Construct::HalfTypedMap(name))
        }
        _ => None,
    };
    let of_type = Construct::MapType(map.name.clone(), map_type);
    flaw.into_iter().chain([of_type]).collect()
}

/// Returns the size of the kernel's pages, or the smallest if its config does not tell.
fn page_size(kernel: &Kernel) -> u32 {
    let is_chosen = |kib: &u32| {
        let options = [
            format!("PAGE_SIZE_{kib}KB"),
            format!("ARM64_{kib}K_PAGES"),
            format!("PPC_{kib}K_PAGES"),
        ];
        (kernel.config()).is_some_and(|config| options.iter().any(|name| config.is_enabled(name)))
    };
    [16, 64].into_iter().find(is_chosen).unwrap_or(4) << 10
}

fn of_extern(btf: Option<&Btf>, symbol: &Extern, is_used: bool) -> Vec<Construct> {
    let name = || symbol.name.clone();
    let is_plain_void = || {
        let declared = btf.and_then(|btf| btf.get_shallow(btf.variable(&symbol.name)?).ok());
        matches!(declared, Some(Type::Void))
    };
    let particular = match symbol.kind {
        ExternKind::Undeclared => return Vec::new(),
        ExternKind::Kconfig(_) if symbol.is_weak && is_used => Some(Construct::WeakKconfig(name())),
        ExternKind::Variable(_) | ExternKind::Address if !is_plain_void() => {
            Some(Construct::TypedKsym(name()))
        }
        _ => None,
    };
    particular
        .into_iter()
        .chain([Construct::Extern(name())])
        .collect()
}
