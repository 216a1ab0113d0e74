//! Where libbpf cannot stand in for cilium/ebpf, which no guest has.

use crate::{
    core_relo::Resolution,
    diagnostic::{CiliumDifference, Diagnostic, LoaderFault, Problem},
    externs::{ExternValue, ResolvedExtern},
    load::{ObjectLoad, ProgramLoad},
    loader::{Construct, Loader},
    program::{Extern, ExternKind, Linkage, core_relo::Relocation, section::Section},
    requirements,
};

/// Returns the first difference that bears on all of the object's programs.
pub fn in_object(load: &ObjectLoad<'_>) -> Option<CiliumDifference> {
    let (object, relocations) = (load.object, &load.relocations);
    let differs = |each: &Construct| Loader::Libbpf.refuses(each) != Loader::Cilium.refuses(each);
    let construct = (requirements::constructs::items(load).into_iter())
        .flat_map(|item| item.constructs)
        .find(differs);
    let hidden = (object.functions.iter())
        .find(|function| !function.is_program && function.linkage == Linkage::Hidden);
    let symbol = (object.externs.iter().zip(&load.externs))
        .find(|(symbol, resolved)| extern_differs(symbol, resolved));
    let relocation = (object.relocations.iter().enumerate()).find(|&(index, relocation)| {
        relocations.has_rivals(index)
            || relocation_differs(relocation, &relocations.resolutions[index])
    });
    [
        construct.map(|construct| CiliumDifference::Item(construct.subject().into())),
        hidden.map(|function| CiliumDifference::Item(function.name.clone())),
        symbol.map(|(symbol, _)| CiliumDifference::Item(symbol.name.clone())),
        relocation.map(|(_, relocation)| CiliumDifference::Relocation(relocation.path.clone())),
    ]
    .into_iter()
    .flatten()
    .next()
}

/// Returns the first difference that bears on one program, whose prediction is `predicted`.
pub fn in_program(load: &ProgramLoad<'_>, predicted: &[Diagnostic]) -> Option<CiliumDifference> {
    let section = &load.program.section;
    let refused = predicted.iter().find_map(|each| match &each.problem {
        Problem::Loader(LoaderFault::Refuses(_, construct)) => Some(construct.subject()),
        _ => None,
    });
    let legacy = Section::parse(&section.name)
        .is_legacy
        .then_some(&*section.name);
    Some(CiliumDifference::Item(refused.or(legacy)?.into()))
}

/// An unresolved symbol fails the whole object with libbpf, and only its users with cilium/ebpf.
/// Only libbpf finds a kfunc by a name with a flavour.
fn extern_differs(symbol: &Extern, resolved: &ResolvedExtern<'_>) -> bool {
    match &resolved.value {
        ExternValue::Absent(_) => !symbol.is_weak || symbol.name.contains("___"),
        ExternValue::Fatal(_) => true,
        _ => symbol.kind == ExternKind::Undeclared,
    }
}

fn relocation_differs(relocation: &Relocation, resolution: &Resolution<'_>) -> bool {
    match resolution {
        // Only libbpf resizes a load. The two also search modules' BTF differently.
        Resolution::Found { result, module } => {
            let operands = relocation.local.operand.zip(result.operand);
            module.is_some() || operands.is_some_and(|(local, kernel)| local.size != kernel.size)
        }
        Resolution::NoType(_) | Resolution::Mismatch(..) => relocation.kind.is_size_or_id(),
        Resolution::Unknown(_) | Resolution::Ambiguous | Resolution::Invalid(_) => true,
    }
}
