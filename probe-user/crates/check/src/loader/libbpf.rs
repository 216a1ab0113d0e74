//! libbpf 1.x, after its `libbpf.c` and `relo_core.c`.

use super::{
    construct::Construct,
    rules::{MissingType, ModuleTypes, ResizedLoad, Rules, Scope},
};
use crate::program::section::Section;

pub const RULES: Rules = Rules {
    library: "libbpf",
    section: Section::parse,
    refuses,
    default_license: "",
    makes_static: |_, is_hidden| is_hidden,
    loads_together: true,
    loads_by_default: |section| !section.is_optional(),
    extern_scope: Scope::Object,
    program_array_scope: Scope::Object,
    attaches_by_section: true,
    retries_syscall_prefix: false,
    // It skips the programs that are not loaded, but no subprogram.
    entry_relocation_scope: Scope::Users,
    subprogram_relocation_scope: Scope::Object,
    module_types: ModuleTypes::AsFallback,
    picks_best_candidate: false,
    missing_type: MissingType::Zero,
    resized_load: ResizedLoad::ResizedOrPoisoned,
    skips_core_without_btf: false,
};

const DATA_SECTIONS: [&str; 6] = [
    ".data",
    ".rodata",
    ".bss",
    ".percpu",
    ".addr_space.1",
    ".jumptables",
];

/// Whether `name` is `base`, or `base` with a dot and a suffix.
fn is_section_of(base: &str, name: &str) -> bool {
    (name.strip_prefix(base)).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn refuses(construct: &Construct) -> bool {
    use Construct::*;
    match construct {
        StaticProgram(_)
        | LegacyMap(_)
        | ShortLegacyMap(_)
        | ExtendedLegacyMap(_)
        | StaticMap { .. } => true,
        DataSection(name) => !DATA_SECTIONS.iter().any(|base| is_section_of(base, name)),
        MapMember { member, .. } => member != "numa_node",
        WideMapMember { member, .. } => member != "map_extra",
        // `attach_kprobe` reads the name only up to the colon.
        KprobeModulePrefix { is_in_section, .. } => *is_in_section,
        _ => false,
    }
}
