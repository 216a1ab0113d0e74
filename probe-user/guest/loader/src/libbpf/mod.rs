//! Trials with libbpf, which loads all of an object's chosen programs or none.

mod ffi;
mod kernel_btf;
mod messages;

use std::{
    collections::{HashMap, HashSet},
    io,
};

use kcompat_loader_protocol::{
    Outcome, Refusal, Request, Stage, Step, Trial, errno, processed_instructions,
};
use libbpf_rs::{
    Link, MapType, Object, ObjectBuilder, OpenMapMut, OpenProgram, ProgramMut, ProgramType,
    TracepointCategory,
};

use self::ffi::LogBuffer;
pub use self::kernel_btf::make_kernel_btf_mappable;
use crate::{map_size::MapSize, output, target};

/// How much the verifier is asked to log, as its `log_level`.
#[derive(Clone, Copy)]
enum Verbosity {
    /// Errors and the closing statistics, which cost nothing.
    Summary = 4,
    /// Also each instruction on the path that failed.
    Trace = 1,
}

struct Loaded {
    object: Object,
    /// By the name of the program.
    logs: HashMap<String, LogBuffer>,
}

pub fn run(object: &[u8], request: &Request) {
    // One load can give a program only one target, so its further trials are done alone.
    let mut seen = HashSet::new();
    let (together, mut alone): (Vec<_>, Vec<_>) = (0..request.trials.len())
        .partition(|&index| request.tries_together && seen.insert(&request.trials[index].program));

    if together.len() > 1 {
        output::started(Step::LoadTogether);
        let trials: Vec<_> = together.iter().map(|&at| &request.trials[at]).collect();
        match load(object, request, &trials, Verbosity::Summary) {
            Ok(loaded) => together.iter().for_each(|&at| finish(&loaded, request, at)),
            Err(refusal) => {
                output::refused_together(request, refusal);
                alone.extend(together);
            }
        }
    } else {
        alone.extend(together);
    }

    alone.sort_unstable();
    for index in alone {
        output::started(Step::Load(index));
        let trial = &request.trials[index];
        match load(object, request, &[trial], Verbosity::Summary) {
            Ok(loaded) => finish(&loaded, request, index),
            Err(refusal) => {
                let refusal = with_trace(object, request, trial, refusal);
                output::finished(request, index, Outcome::Refused(refusal));
            }
        }
    }
}

/// Repeats a load that the verifier refused, for the instructions that led there.
fn with_trace(object: &[u8], request: &Request, trial: &Trial, mut refusal: Refusal) -> Refusal {
    // Tracing a million instructions takes minutes in an emulated guest.
    let is_too_complex = refusal.errno == Some(errno::E2BIG);
    if refusal.stage == Stage::Verifier
        && processed_instructions(&refusal.log).is_some_and(|count| count > 0)
        && !is_too_complex
        && let Err(traced) = load(object, request, &[trial], Verbosity::Trace)
        // Before Linux 6.4, a log that overflows loses its end, which has the reason.
        && (traced.errno == refusal.errno || processed_instructions(&traced.log).is_some())
    {
        refusal.log = traced.log;
    }
    refusal
}

fn load(
    object: &[u8],
    request: &Request,
    trials: &[&Trial],
    verbosity: Verbosity,
) -> Result<Loaded, Refusal> {
    let refused = |stage| move |error: io::Error| messages::refusal(stage, &error);
    messages::reset();
    let mut builder = ObjectBuilder::default();
    // By default the name is an address, which would make the names of data maps vary.
    let open = builder
        .name("object")
        .and_then(|builder| builder.open_memory(object));
    let mut open = open.map_err(ffi::errno).map_err(refused(Stage::Open))?;

    for mut map in open.maps_mut() {
        configure_map(&mut map, request, trials).map_err(refused(Stage::Maps))?;
    }
    let mut logs = HashMap::new();
    for mut program in open.progs_mut() {
        let name = program.name().to_string_lossy().into_owned();
        let trial = trials.iter().find(|trial| trial.program == name);
        // libbpf turns a struct_ops program on again if its map is created.
        program.set_autoload(trial.is_some());
        if trial.is_some() || program.prog_type() == ProgramType::StructOps {
            program.set_log_level(verbosity as u32);
            logs.insert(name, LogBuffer::install(&mut program));
        }
        if let Some(target) = trial.and_then(|trial| btf_target(&program, trial)) {
            let found = program.set_attach_target(0, Some(target.to_owned()));
            found.map_err(ffi::errno).map_err(refused(Stage::Target))?;
        }
    }

    ffi::prepare(&mut open).map_err(refused(Stage::Relocation))?;
    match ffi::load(open).map_err(refused(Stage::Verifier)) {
        Ok(object) => Ok(Loaded { object, logs }),
        Err(mut refusal) => {
            let log = refusal.program.as_ref().and_then(|name| logs.get(name));
            refusal.log = log.map(LogBuffer::text).unwrap_or_default();
            Err(refusal)
        }
    }
}

fn configure_map(map: &mut OpenMapMut<'_>, request: &Request, trials: &[&Trial]) -> io::Result<()> {
    let name = map.name().to_string_lossy().into_owned();
    ffi::unpin(map);
    if map.map_type() == MapType::StructOps {
        let is_wanted = trials.iter().any(|trial| trial.struct_ops.contains(&name));
        return map.set_autocreate(is_wanted).map_err(ffi::errno);
    }
    let declared = MapSize {
        key: map.key_size(),
        value: map.value_size(),
        max_entries: (request.map_sizes.get(&name).copied()).unwrap_or(map.max_entries()),
    };
    let size = declared.for_guest(map.map_type());
    if size.value != declared.value {
        map.set_value_size(size.value).map_err(ffi::errno)?;
    }
    map.set_max_entries(size.max_entries).map_err(ffi::errno)
}

/// Returns the target that has to be set before the load, if the section does not name it.
fn btf_target<'a>(program: &OpenProgram<'_>, trial: &'a Trial) -> Option<&'a str> {
    let section = program.section().to_string_lossy();
    let (kind, own_target) = split_section(&section);
    let is_bound_at_load = matches!(program.prog_type(), ProgramType::Tracing | ProgramType::Lsm)
        && !kind.contains(".multi");
    (trial.target.as_deref()).filter(|&target| is_bound_at_load && Some(target) != own_target)
}

/// Splits `kprobe/vfs_read` into its kind and its target.
fn split_section(section: &str) -> (&str, Option<&str>) {
    match section.split_once('/') {
        Some((kind, target)) => (kind, Some(target)),
        None => (section, None),
    }
}

/// Attaches a loaded program if its trial asks for that, and reports the outcome.
fn finish(loaded: &Loaded, request: &Request, index: usize) {
    let trial = &request.trials[index];
    let mut programs = loaded.object.progs_mut();
    let program = programs.find(|program| program.name() == trial.program.as_str());
    let program = program.expect("the host names only programs of the object");

    let mut is_attached = false;
    if let Some(target) = trial.target.as_deref().filter(|_| trial.attaches) {
        output::started(Step::Attach(index));
        messages::reset();
        match attach(&program, target) {
            Ok(link) => is_attached = link.is_some(),
            Err(error) => {
                let refusal = messages::refusal(Stage::Attach, &error);
                return output::finished(request, index, Outcome::Refused(refusal));
            }
        }
    }
    let log = loaded.logs.get(&trial.program).map(LogBuffer::text);
    let outcome = Outcome::Loaded {
        instructions: log.as_deref().and_then(processed_instructions),
        is_attached,
    };
    output::finished(request, index, outcome);
}

/// Returns `None` for a kind of program that can be attached only to its section's own target.
fn attach(program: &ProgramMut<'_>, target: &str) -> io::Result<Option<Link>> {
    let section = program.section().to_string_lossy();
    let (kind, own_target) = split_section(&section);
    let is_return = kind.starts_with("kret");
    let link = match program.prog_type() {
        _ if own_target == Some(target) => program.attach(),
        ProgramType::Tracing | ProgramType::Lsm if !kind.contains(".multi") => program.attach(),
        ProgramType::Kprobe if matches!(kind, "kprobe" | "kretprobe") => {
            let (function, offset) = target::function_and_offset(target);
            return ffi::attach_kprobe(program, function, offset, is_return).map(Some);
        }
        ProgramType::Kprobe if matches!(kind, "ksyscall" | "kretsyscall") => {
            program.attach_ksyscall(is_return, target)
        }
        ProgramType::Tracepoint => {
            let (category, name) = target::category_and_name(target);
            program.attach_tracepoint(TracepointCategory::Custom(category.to_owned()), name)
        }
        ProgramType::RawTracepoint | ProgramType::RawTracepointWritable => {
            program.attach_raw_tracepoint(target)
        }
        _ => return Ok(None),
    };
    link.map(Some).map_err(ffi::errno)
}
