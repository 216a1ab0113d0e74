//! Where libbpf cannot stand in for cilium/ebpf, which no guest has.

use std::path::Path;

use kcompat_btf::{Btf, Type, TypeId};
use kcompat_releases::{Release, uapi::MapType};
use object::{Object as _, ObjectSection as _};

use crate::{
    core_relo::Resolution,
    diagnostic::{CiliumDifference, ExternFault, Problem},
    externs::{ExternValue, ResolvedExtern},
    load::{ObjectLoad, ProgramLoad},
    program::{
        DefectKind, Extern, ExternKind, Map,
        core_relo::{Relocation, RelocationKind},
        section::Hook,
    },
};

/// The smallest page size, of which a ring buffer's size has to be a multiple.
const PAGE_SIZE: u32 = 4096;
/// The release that added `BTF_KIND_FLOAT`.
const FLOATS: Release = Release(5, 13);

/// Whether `path` is like `bpf_bpfel.o`, `bpf_x86_bpfel.o` or `bpf_bpfel_x86.o`.
pub fn is_named_by_bpf2go(path: &str) -> bool {
    let stem = Path::new(path).file_stem().unwrap_or_default();
    let stem = stem.to_string_lossy();
    let Some((_, suffixes)) = stem.split_once('_') else {
        return false;
    };
    (suffixes.rsplit('_').take(2)).any(|part| matches!(part, "bpfel" | "bpfeb"))
}

/// Returns the first difference that bears on all of the object's programs.
pub fn in_object(load: &ObjectLoad<'_>) -> Option<CiliumDifference> {
    let object = load.object;
    let has_static_program = (object.fatal_defect())
        .is_some_and(|defect| matches!(defect.cause, DefectKind::StaticProgram(_)));
    // libbpf replaces these types for a kernel that lacks them.
    let has_new_floats = load.facts.releases.reaches(FLOATS) != Some(true)
        && object.btf.as_ref().is_some_and(has_floats);
    let ring_buffer = object.maps.iter().find(|map| needs_rounding(map));
    let symbol = (object.externs.iter().zip(&load.externs))
        .find(|(symbol, resolved)| extern_differs(symbol, resolved));
    let relocation = (object.relocations.iter().zip(&load.relocations.resolutions))
        .find(|(relocation, resolution)| relocation_differs(relocation, resolution));
    [
        section(object.bytes()).map(CiliumDifference::Section),
        has_static_program.then_some(CiliumDifference::StaticProgram),
        has_new_floats.then_some(CiliumDifference::FloatTypes),
        ring_buffer.map(|map| CiliumDifference::RingBufferSize(map.name.clone())),
        symbol.map(|(symbol, _)| CiliumDifference::Extern(symbol.name.clone())),
        relocation.map(|(relocation, _)| CiliumDifference::Relocation(relocation.path.clone())),
    ]
    .into_iter()
    .flatten()
    .next()
}

/// cilium/ebpf retries a kprobe with the system call prefix, and has no `MODULE:FUNCTION`.
pub fn in_target(load: &ProgramLoad<'_>) -> Option<CiliumDifference> {
    let target = load.section.target.as_ref()?;
    let is_kprobe = matches!(load.section.hook(), Hook::Kprobe | Hook::Kretprobe);
    (target.contains(':') || (is_kprobe && target.starts_with("sys_")))
        .then(|| CiliumDifference::AttachTarget(target.clone()))
}

/// Returns a section that only one of the two accepts.
fn section(elf: &[u8]) -> Option<String> {
    let elf = object::File::parse(elf).ok()?;
    let mut names = elf.sections().filter_map(|section| section.name().ok());
    let differs = |name: &&str| {
        matches!(*name, "maps" | ".struct_ops")
            || name.starts_with("maps/")
            || name.starts_with(".bss.")
    };
    names.find(differs).map(str::to_owned)
}

fn has_floats(btf: &Btf) -> bool {
    let mut types = (1..).map_while(|id| btf.get_shallow(TypeId::new(id)).ok());
    types.any(|ty| matches!(ty, Type::Float { .. }))
}

/// Only libbpf rounds a ring buffer's size up to what the kernel accepts.
fn needs_rounding(map: &Map) -> bool {
    let size = map.max_entries;
    matches!(
        MapType::from_number(map.kind),
        Some(MapType::Ringbuf | MapType::UserRingbuf)
    ) && size != 0
        && (size < PAGE_SIZE || !size.is_power_of_two())
}

fn extern_differs(symbol: &Extern, resolved: &ResolvedExtern<'_>) -> bool {
    let is_unsupported = match symbol.kind {
        ExternKind::Kconfig(_) => symbol.is_weak || symbol.name == "LINUX_HAS_BPF_COOKIE",
        // Only libbpf drops a `___flavour` suffix.
        ExternKind::Kfunc(_) => symbol.name.contains("___"),
        ExternKind::Variable(_) => true,
        ExternKind::Address | ExternKind::Undeclared => false,
    };
    // A missing symbol fails the whole object with libbpf, and only its users with cilium/ebpf. A
    // kfunc of another prototype fails there even if it is weak.
    let fails_differently = match &resolved.value {
        ExternValue::Absent(failure) => {
            let is_mismatch = matches!(
                failure.problem,
                Problem::Extern(_, ExternFault::KfuncIncompatible { .. })
            );
            is_mismatch || !symbol.is_weak
        }
        ExternValue::Fatal(_) => true,
        _ => false,
    };
    is_unsupported || fails_differently
}

fn relocation_differs(relocation: &Relocation, resolution: &Resolution<'_>) -> bool {
    match resolution {
        // Only libbpf resizes a load. The two also search modules' BTF differently.
        Resolution::Found { result, module } => {
            let operands = relocation.local.operand.zip(result.operand);
            module.is_some() || operands.is_some_and(|(local, kernel)| local.size != kernel.size)
        }
        // These are 0 with libbpf, and poisoned with cilium/ebpf.
        Resolution::NoType(_) | Resolution::Mismatch(..) => matches!(
            relocation.kind,
            RelocationKind::TypeSize | RelocationKind::TargetTypeId
        ),
        Resolution::Unknown(_) | Resolution::Ambiguous | Resolution::Invalid(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bpf2go_names_end_in_the_byte_order() {
        for name in ["pkg/bpf_bpfel.o", "bpf_x86_bpfel.o", "a_b_bpfeb_s390.o"] {
            assert!(is_named_by_bpf2go(name), "{name}");
        }
        for name in [
            "bpfel/probe.o",
            "x_bpfel/probe.o",
            "bpfel.o",
            "a_bpfel_b_c.o",
        ] {
            assert!(!is_named_by_bpf2go(name), "{name}");
        }
    }
}
