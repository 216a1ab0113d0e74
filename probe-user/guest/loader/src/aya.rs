//! Trials with aya, which relocates a whole object and then loads each program by itself.

use std::{error::Error, fs, io, iter, process};

use aya::{
    Btf, BtfError, Ebpf, EbpfError, EbpfLoader,
    programs::{Program, ProgramError},
};
use kcompat_loader_protocol::{Outcome, Refusal, Request, Stage, Step, Trial};

use crate::{map_size::MapSize, output, target};

pub fn run(object: &[u8], request: &Request) -> io::Result<()> {
    output::started(Step::LoadTogether);
    // Maps that are pinned by name go here, so that no other object reuses them.
    let pins = format!("/sys/fs/bpf/{}", process::id());
    fs::create_dir(&pins)?;
    let sizes = map_sizes(object, request);
    let mut loader = EbpfLoader::new();
    loader
        .default_map_pin_directory(&pins)
        .allow_unsupported_maps();
    for (name, max_entries) in &sizes {
        loader.map_max_entries(name, *max_entries);
    }
    let mut ebpf = loader.load(object).map_err(|error| object_refusal(&error));
    drop(loader);
    fs::remove_dir_all(pins)?;

    let mut kernel_btf = KernelBtf::default();
    for (index, trial) in request.trials.iter().enumerate() {
        let outcome = match &mut ebpf {
            Ok(ebpf) => try_program(ebpf, index, trial, &mut kernel_btf),
            Err(refusal) => Err(refusal.clone()),
        };
        output::finished(request, index, outcome.unwrap_or_else(Outcome::Refused));
    }
    Ok(())
}

/// Returns `max_entries` for each map. An object that does not parse is left for the load to refuse.
fn map_sizes(object: &[u8], request: &Request) -> Vec<(String, u32)> {
    let maps = aya_obj::Object::parse(object).map(|object| object.maps);
    let sizes = maps.into_iter().flatten().map(|(name, map)| {
        let declared = MapSize {
            key: map.key_size(),
            value: map.value_size(),
            max_entries: (request.map_sizes.get(&name).copied()).unwrap_or(map.max_entries()),
        };
        (name, declared.for_guest(map.map_type().into()).max_entries)
    });
    sizes.collect()
}

/// The kernel's BTF, which is slow to parse and which only some kinds of program need.
#[derive(Default)]
struct KernelBtf(Option<Btf>);

impl KernelBtf {
    fn get(&mut self) -> Result<&Btf, BtfError> {
        let btf = self.0.take().map_or_else(Btf::from_sys_fs, Ok)?;
        Ok(self.0.insert(btf))
    }
}

fn try_program(
    ebpf: &mut Ebpf,
    index: usize,
    trial: &Trial,
    kernel_btf: &mut KernelBtf,
) -> Result<Outcome, Refusal> {
    output::started(Step::Load(index));
    let program = ebpf.program_mut(&trial.program);
    let program = program.expect("the host names only programs of the object");
    let target = trial.target.as_deref().unwrap_or_default();
    load(program, target, kernel_btf).map_err(|error| load_refusal(trial, &error))?;
    let info = program.info().ok();

    let mut attached = Ok(false);
    if trial.attaches {
        output::started(Step::Attach(index));
        attached = attach(program, target);
    }
    unload(program);
    Ok(Outcome::Loaded {
        instructions: info.and_then(|info| info.verified_instruction_count()),
        is_attached: attached.map_err(|error| refusal(Stage::Attach, &error))?,
    })
}

fn load(program: &mut Program, target: &str, btf: &mut KernelBtf) -> Result<(), ProgramError> {
    match program {
        Program::BtfTracePoint(program) => program.load(target, btf.get()?),
        Program::FEntry(program) => program.load(target, btf.get()?),
        Program::FExit(program) => program.load(target, btf.get()?),
        Program::Iter(program) => program.load(target, btf.get()?),
        Program::Lsm(program) => program.load(target, btf.get()?),
        Program::LsmCgroup(program) => program.load(target, btf.get()?),
        Program::CgroupDevice(program) => program.load(),
        Program::CgroupSkb(program) => program.load(),
        Program::CgroupSock(program) => program.load(),
        Program::CgroupSockAddr(program) => program.load(),
        Program::CgroupSockopt(program) => program.load(),
        Program::CgroupSysctl(program) => program.load(),
        Program::FlowDissector(program) => program.load(),
        Program::KProbe(program) => program.load(),
        Program::LircMode2(program) => program.load(),
        Program::PerfEvent(program) => program.load(),
        Program::RawTracePoint(program) => program.load(),
        Program::ReusePortSocketFilter(program) => program.load(),
        Program::SchedClassifier(program) => program.load(),
        Program::SkLookup(program) => program.load(),
        Program::SkMsg(program) => program.load(),
        Program::SkReuseport(program) => program.load(),
        Program::SkSkb(program) => program.load(),
        Program::SockOps(program) => program.load(),
        Program::SocketFilter(program) => program.load(),
        Program::TracePoint(program) => program.load(),
        Program::UProbe(program) => program.load(),
        Program::Xdp(program) => program.load(),
        // It needs the program that it replaces, so the host does not ask for it.
        Program::Extension(_) => Err(ProgramError::UnexpectedProgramType),
    }
}

/// Returns whether the program is of a kind that a target is enough to attach.
fn attach(program: &mut Program, target: &str) -> Result<bool, ProgramError> {
    match program {
        Program::BtfTracePoint(program) => _ = program.attach()?,
        Program::FEntry(program) => _ = program.attach()?,
        Program::FExit(program) => _ = program.attach()?,
        Program::Lsm(program) => _ = program.attach()?,
        Program::RawTracePoint(program) => _ = program.attach(target)?,
        Program::KProbe(program) => {
            let (function, offset) = target::function_and_offset(target);
            program.attach(function, offset as u64)?;
        }
        Program::TracePoint(program) => {
            let (category, name) = target::category_and_name(target);
            program.attach(category, name)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// Detaches and unloads a program that has a target, so that it can be tried on another.
fn unload(program: &mut Program) {
    // This fails only for a program that is not loaded.
    let _ = match program {
        Program::BtfTracePoint(program) => program.unload(),
        Program::FEntry(program) => program.unload(),
        Program::FExit(program) => program.unload(),
        Program::Iter(program) => program.unload(),
        Program::KProbe(program) => program.unload(),
        Program::Lsm(program) => program.unload(),
        Program::LsmCgroup(program) => program.unload(),
        Program::RawTracePoint(program) => program.unload(),
        Program::TracePoint(program) => program.unload(),
        _ => Ok(()),
    };
}

fn object_refusal(error: &EbpfError) -> Refusal {
    let stage = match error {
        EbpfError::ParseError(_) => Stage::Open,
        EbpfError::MapError(_) | EbpfError::UnexpectedPinningType { .. } => Stage::Maps,
        _ => Stage::Relocation,
    };
    refusal(stage, error)
}

fn load_refusal(trial: &Trial, error: &ProgramError) -> Refusal {
    match error {
        ProgramError::LoadError {
            io_error,
            verifier_log,
        } => Refusal {
            program: Some(trial.program.clone()),
            log: verifier_log.to_string(),
            ..refusal(Stage::Verifier, io_error)
        },
        ProgramError::Btf(_) => refusal(Stage::Target, error),
        _ => refusal(Stage::Relocation, error),
    }
}

fn refusal(stage: Stage, error: &(dyn Error + 'static)) -> Refusal {
    let causes = || iter::successors(Some(error), |&error| error.source());
    let mut message = String::new();
    for cause in causes().map(ToString::to_string) {
        // Some of aya's errors quote their source already.
        if !message.contains(&cause) {
            message += if message.is_empty() { "" } else { ": " };
            message += &cause;
        }
    }
    Refusal {
        stage,
        errno: causes().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error()),
        program: None,
        messages: vec![message],
        log: String::new(),
    }
}
