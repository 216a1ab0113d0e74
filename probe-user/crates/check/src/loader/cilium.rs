//! cilium/ebpf 0.22, after its `elf_reader.go`, `collection.go`, `linker.go` and `btf/core.go`.

use super::{
    construct::Construct,
    rules::{MissingType, ModuleTypes, ResizedLoad, Rules, Scope},
};
use crate::program::section::{Hook, Section};

pub const RULES: Rules = Rules {
    library: "cilium/ebpf",
    section,
    refuses,
    default_license: "",
    makes_static: |_, _| false,
    loads_together: true,
    // `NewCollection` passes over a program without a type, and a `?` means nothing.
    loads_by_default: |section| section.definition.is_some(),
    extern_scope: Scope::Users,
    program_array_scope: Scope::Users,
    attaches_by_section: false,
    retries_syscall_prefix: true,
    entry_relocation_scope: Scope::Users,
    subprogram_relocation_scope: Scope::Users,
    module_types: ModuleTypes::Always,
    picks_best_candidate: true,
    missing_type: MissingType::Poisoned,
    resized_load: ResizedLoad::KeepsWidth,
    skips_core_without_btf: false,
};

/// Its table is an older copy of libbpf's, in which a name that takes no target matches as a prefix.
fn section(name: &str) -> Section {
    let section = Section::parse(name);
    let is_too_new = match section.hook() {
        Hook::Tracepoint | Hook::RawTracepoint | Hook::BtfTracepoint => section.is_sleepable(),
        Hook::Multi => !section.prefix.starts_with('k'),
        _ => false,
    };
    if is_too_new {
        return Section::unknown(name);
    }
    Section {
        is_legacy: false,
        ..section
    }
}

fn refuses(construct: &Construct) -> bool {
    use Construct::*;
    match construct {
        DataSection(name) => {
            name != ".bss" && !name.starts_with(".data") && !name.starts_with(".rodata")
        }
        StructOps(section) => section != ".struct_ops.link",
        StaticMap { is_used, .. } => *is_used,
        MapMember { .. }
        | ShortLegacyMap(_)
        | ExtendedLegacyMap(_)
        | WeakMap(_)
        | UnroundedRingBuffer(_)
        | UnsizedValue(_)
        | Float(_)
        | WeakKconfig(_)
        | CookieKconfig(_)
        | IndirectKconfig(_)
        | CharKconfig(_)
        | TypedKsym(_)
        | KfuncFlavour(_)
        | MismatchedWeakKfunc(_)
        | KprobeModulePrefix { .. }
        | BtfModulePrefix(_)
        | AmbiguousBtfTarget(_) => true,
        _ => false,
    }
}
