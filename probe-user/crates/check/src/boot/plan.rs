//! Decides what a guest is asked about an object.

use std::{collections::BTreeSet, ops::Range};

use kcompat_kernel::BtfOrigin;
use kcompat_loader_protocol::{Library, Trial};
use kcompat_releases::uapi::{MapType, ProgramType};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _};

use super::{cilium, experiment::Experiment, modules};
use crate::{
    diagnostic::{Diagnostic, Obstacle},
    kernel::KernelFacts,
    load::{ObjectLoad, ProgramLoad},
    loader::Loader,
    policy::Policy,
    program::{Extern, ExternKind, Map, Program, section::Hook},
};

pub struct Plan {
    pub experiment: Experiment,
    /// In the order of the object's programs.
    pub(super) programs: Vec<ProgramPlan>,
    /// Whether the application loads all the programs together, as far as the config tells.
    pub(super) loads_together: bool,
}

pub(super) enum ProgramPlan {
    /// The config skips the program on this kernel.
    Skipped,
    Predicted(Obstacle),
    Tried {
        /// One of [`Experiment::trials`] for each attach target.
        trials: Range<usize>,
        modules: BTreeSet<String>,
    },
}

impl Plan {
    /// `programs` has the loads of each of the object's programs, one for each attach target, and
    /// `predicted` their diagnostics.
    pub fn new(
        resolved: &ObjectLoad<'_>,
        programs: &[Vec<ProgramLoad<'_>>],
        predicted: &[Vec<Diagnostic>],
        at_boot: &KernelFacts<'_>,
        policy: &Policy,
    ) -> Self {
        let (kernel, object) = (resolved.facts.kernel, resolved.object);
        let shared_obstacle = object_obstacle(resolved);
        let shared_modules = modules::of_object(resolved);
        let mut experiment = Experiment {
            object: with_globals(resolved),
            library: library(object.loader),
            trials: Vec::new(),
            map_sizes: Default::default(),
            modules: BTreeSet::new(),
        };

        let plan_program = |(loads, predicted): (&Vec<ProgramLoad<'_>>, &Vec<Diagnostic>)| {
            let program = loads[0].program;
            if policy.skips_program(kernel, &object.name, &program.name) {
                return ProgramPlan::Skipped;
            }
            let own_obstacle = || (loads.iter()).find_map(|load| obstacle(load, predicted));
            if let Some(obstacle) = shared_obstacle.clone().or_else(own_obstacle) {
                return ProgramPlan::Predicted(obstacle);
            }
            let mut modules = shared_modules.clone();
            modules.extend(
                loads
                    .iter()
                    .flat_map(|load| modules::of_target(load, at_boot)),
            );
            experiment.modules.extend(modules.iter().cloned());
            let start = experiment.trials.len();
            // These are not attached, and load alike whatever their target.
            let needs_one_trial = matches!(program.section.hook(), Hook::Uprobe | Hook::Runtime);
            let count = if needs_one_trial { 1 } else { loads.len() };
            experiment
                .trials
                .extend(loads.iter().take(count).map(trial));
            let trials = start..experiment.trials.len();
            ProgramPlan::Tried { trials, modules }
        };
        let programs: Vec<_> = programs.iter().zip(predicted).map(plan_program).collect();
        // The guest also turns on the programs that the application leaves off.
        let is_extra = |(program, plan): (&Program, &ProgramPlan)| {
            matches!(plan, ProgramPlan::Tried { .. })
                && !policy.loads_with_object(kernel, object, program)
        };
        let has_extra = object.programs.iter().zip(&programs).any(is_extra);
        Self {
            experiment,
            programs,
            loads_together: !has_extra && !policy.has_alternatives(&object.name),
        }
    }
}

/// Returns the library in the guest that loads the objects of `loader`.
fn library(loader: Loader) -> Library {
    match loader {
        Loader::Libbpf | Loader::Cilium => Library::Libbpf,
        Loader::Aya => Library::Aya,
    }
}

/// Returns why none of the object's programs can be loaded as its application would load them.
fn object_obstacle(load: &ObjectLoad<'_>) -> Option<Obstacle> {
    let object = load.object;
    let (is_for_cilium, uses_libbpf) = (
        object.loader == Loader::Cilium,
        library(object.loader) == Library::Libbpf,
    );
    let left_out = load.left_out_maps.iter().position(Option::is_some);
    let is_incomplete = |map: &&Map| match MapType::from_number(map.kind) {
        Some(MapType::Unspec) => true,
        Some(MapType::ArrayOfMaps | MapType::HashOfMaps) => map.inner_kind.is_none(),
        _ => false,
    };
    let is_option = |symbol: &Extern| {
        matches!(symbol.kind, ExternKind::Kconfig(_)) && symbol.name.starts_with("CONFIG_")
    };
    // A guest is given BTF that came apart from its kernel, where only libbpf looks for it.
    let lacks_btf = load.facts.has_own_btf() == Some(false)
        && (load.facts.kernel.files().btf_origin != BtfOrigin::External || !uses_libbpf);
    if let Some(difference) = is_for_cilium.then(|| cilium::in_object(load)).flatten() {
        Some(Obstacle::Cilium(difference))
    } else if let Some(map) = left_out {
        Some(Obstacle::MapLeftOut(object.maps[map].name.clone()))
    } else if !object.relocations.is_empty() && lacks_btf {
        Some(Obstacle::ExternalBtf)
    } else if object.externs.iter().any(is_option) && load.facts.kernel.config().is_none() {
        Some(Obstacle::NoConfig)
    } else {
        // aya does not let the application set a map's type or its inner map.
        let mut maps = object.maps.iter().filter(|_| uses_libbpf);
        Some(Obstacle::IncompleteMap(
            maps.find(is_incomplete)?.name.clone(),
        ))
    }
}

fn obstacle(load: &ProgramLoad<'_>, predicted: &[Diagnostic]) -> Option<Obstacle> {
    let section = &load.section;
    let is_untyped = section.definition.is_none() || section.is_legacy;
    let needs_target = matches!(
        section.program_type(),
        Some(ProgramType::Tracing | ProgramType::Lsm)
    ) && section.hook() != Hook::Multi;
    if is_untyped && load.object.loader != Loader::Aya {
        Some(Obstacle::TypeNotInSection)
    } else if section.program_type() == Some(ProgramType::Ext) {
        Some(Obstacle::ReplacesProgram)
    } else if needs_target && section.target.is_none() {
        Some(Obstacle::NoTarget)
    } else {
        let is_for_cilium = load.object.loader == Loader::Cilium;
        (is_for_cilium.then(|| cilium::in_program(load, predicted))?).map(Obstacle::Cilium)
    }
}

fn trial(load: &ProgramLoad<'_>) -> Trial {
    let section = &load.section;
    let target = section
        .target
        .as_deref()
        .map(|target| match section.hook() {
            Hook::Tracepoint => target.replacen(':', "/", 1),
            _ => target.to_owned(),
        });
    let can_attach = match section.hook() {
        Hook::Kprobe
        | Hook::Kretprobe
        | Hook::Multi
        | Hook::Ksyscall
        | Hook::RawTracepoint
        | Hook::BtfTracepoint
        | Hook::Fentry
        | Hook::Fexit => true,
        // These can veto what the guest does, but it does nothing until they are detached again.
        Hook::ModifyReturn => true,
        Hook::Lsm => section.prefix != "lsm_cgroup",
        // The application may supply the category itself.
        Hook::Tracepoint => {
            load.object.loader.relies_on_section_names()
                || target.as_ref().is_some_and(|target| target.contains('/'))
        }
        // These need a binary, a map, a socket or the like, or take over a part of the kernel.
        Hook::Uprobe | Hook::Iterator | Hook::StructOps | Hook::Runtime => false,
    };
    Trial {
        program: load.program.name.clone(),
        attaches: load.is_attached && can_attach && target.is_some(),
        target,
        struct_ops: (load.object.struct_ops_of(load.program).into_iter())
            .map(|ops| ops.name.clone())
            .collect(),
    }
}

/// Returns the object's file, with the config's values in its read-only globals.
fn with_globals(load: &ObjectLoad<'_>) -> Vec<u8> {
    let original = load.object.bytes();
    let (mut copy, elf) = (original.to_vec(), object::File::parse(original).ok());
    let file_offset = |name: &str| {
        let elf = elf.as_ref()?;
        let symbol = elf
            .symbols()
            .find(|symbol| symbol.is_global() && symbol.name() == Ok(name))?;
        let (start, _) = elf
            .section_by_index(symbol.section_index()?)
            .ok()?
            .file_range()?;
        usize::try_from(start.checked_add(symbol.address())?).ok()
    };
    for (global, value) in load.object.globals.iter().zip(&load.globals) {
        // A symbol that lies outside the file is left for the library to refuse.
        if let Some(value) = value
            && let Some(start) = file_offset(&global.name)
            && let Some(place) = copy
                .get_mut(start..)
                .and_then(|rest| rest.get_mut(..value.len()))
        {
            place.copy_from_slice(value);
        }
    }
    copy
}
