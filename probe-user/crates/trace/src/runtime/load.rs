//! Loads the eBPF object, and attaches and detaches single hooks.

use std::{
    fs, io,
    os::fd::{AsFd as _, AsRawFd as _},
};

use anyhow::{Context as _, Result, bail, ensure};
use aya::{
    Btf, Ebpf, EbpfLoader, Pod,
    maps::HashMap,
    programs::{FEntry, FExit, KProbe, Program, ProgramError, RawTracePoint},
};
use kcompat_ebpf::{COMM_LEN, DEVICE_NAME_LEN};
use kcompat_report::{Attachment, HookKind};
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use super::{kernel_btf, settings::Settings};
use crate::{
    object::{PreparedObject, missing},
    paths::ReadPath,
    plan::{
        hook::Hook,
        obstacle::Obstacle,
        planner::{ObjectArch, Plan},
    },
    recording::Filter,
};

/// aya's state, shared by all read paths.
pub struct Loader {
    objects: EbpfLoader<'static>,
    /// The targets of fentry and fexit.
    targets: Btf,
}

impl Loader {
    /// No other thread may open a file during this call.
    pub fn new() -> Result<Self> {
        // Before Linux 5.11, maps count against this limit. They may fit even if it stays as it is.
        let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
        Ok(Self {
            objects: kernel_btf::loader_without_btf()
                .context("cannot set the limit on open files")?,
            targets: Btf::new(),
        })
    }

    /// Runs `work`, which may attach the hooks of `plans`.
    pub fn with_targets<'a, T>(
        &mut self,
        plans: impl Iterator<Item = &'a Plan>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.targets = kernel_btf::of_targets(plans.flat_map(|plan| &plan.hooks));
        let result = work(self);
        self.targets = Btf::new();
        result
    }

    /// Creates the maps of `read_path`, with its globals and the filter. No program is loaded yet.
    pub fn load(&mut self, read_path: ReadPath, plan: &Plan, settings: &Settings) -> Result<Ebpf> {
        let log_level = if log::log_enabled!(log::Level::Debug) {
            aya_log::Level::Debug as u8
        } else {
            0
        };
        let (filter, ring_bytes) = (&settings.filter, settings.ring_bytes);
        let object =
            PreparedObject::new(host_arch()?, read_path, plan, filter, ring_bytes, log_level)?;
        let loader = &mut self.objects;
        for (map, size) in object.map_sizes {
            loader.map_max_entries(map, size);
        }
        let mut ebpf = loader
            .load(&object.bytes)
            .context("cannot create the eBPF maps")?;

        let Filter {
            pids,
            comms,
            devices,
            ..
        } = filter;
        fill_set(&mut ebpf, "WANTED_PIDS", pids.iter().copied())?;
        // The kernel truncates a task's name, so a longer one is truncated the same way.
        let comms = comms.iter().map(|comm| c_array::<COMM_LEN>(comm));
        fill_set(&mut ebpf, "WANTED_COMMS", comms)?;
        ensure!(
            devices.iter().all(|name| name.len() < DEVICE_NAME_LEN),
            "a device's name has at most 63 bytes"
        );
        let devices = devices.iter().map(|name| c_array::<DEVICE_NAME_LEN>(name));
        fill_set(&mut ebpf, "WANTED_DEVICES", devices)?;
        Ok(ebpf)
    }

    /// Loads and attaches the hook's program. It stays attached until `ebpf` is dropped.
    pub fn attach(&self, ebpf: &mut Ebpf, hook: &Hook) -> Result<()> {
        let attached = self.attach_program(program(ebpf, hook)?, &hook.attachment);
        match attached {
            Ok(()) => log::info!("attached {hook}"),
            Err(_) => detach(ebpf, hook),
        }
        attached.with_context(|| format!("cannot attach {hook}"))
    }

    fn attach_program(&self, program: &mut Program, attachment: &Attachment) -> Result<()> {
        let target = &attachment.target;
        match attachment.kind {
            HookKind::Kprobe => {
                let program: &mut KProbe = program.try_into()?;
                program.load()?;
                // The prefix rules out a function of the same name in another module.
                match &attachment.module {
                    Some(module) => program.attach(format!("{module}:{target}"), 0)?,
                    None => program.attach(target, 0)?,
                };
            }
            HookKind::Fentry => {
                let program: &mut FEntry = program.try_into()?;
                program.load(target, &self.targets)?;
                program.attach()?;
            }
            HookKind::Fexit => {
                let program: &mut FExit = program.try_into()?;
                program.load(target, &self.targets)?;
                program.attach()?;
            }
            HookKind::RawTracepoint => {
                let program: &mut RawTracePoint = program.try_into()?;
                program.load()?;
                program.attach(target)?;
            }
        }
        Ok(())
    }
}

fn host_arch() -> Result<ObjectArch> {
    if cfg!(target_arch = "x86_64") {
        Ok(ObjectArch::Amd64)
    } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
        Ok(ObjectArch::Arm64)
    } else {
        bail!("only the amd64 and arm64 builds of kcompat can trace")
    }
}

fn fill_set<K: Pod>(ebpf: &mut Ebpf, map: &str, mut keys: impl Iterator<Item = K>) -> Result<()> {
    let mut set = HashMap::<_, K, u8>::try_from(ebpf.map_mut(map).with_context(|| missing(map))?)?;
    Ok(keys.try_for_each(|key| set.insert(key, 1, 0))?)
}

/// Returns `text` as a NUL-terminated array, truncated if necessary.
fn c_array<const N: usize>(text: &str) -> [u8; N] {
    let (mut array, len) = ([0; N], text.len().min(N - 1));
    array[..len].copy_from_slice(&text.as_bytes()[..len]);
    array
}

/// Detaches and unloads the hook's program, if it is loaded.
pub fn detach(ebpf: &mut Ebpf, hook: &Hook) {
    let _ = match program(ebpf, hook) {
        Ok(Program::KProbe(program)) => program.unload(),
        Ok(Program::FEntry(program)) => program.unload(),
        Ok(Program::FExit(program)) => program.unload(),
        Ok(Program::RawTracePoint(program)) => program.unload(),
        _ => Ok(()),
    };
}

/// Returns how often the kernel's recursion protection skipped the hook, if the kernel reports it.
pub fn recursion_misses(ebpf: &Ebpf, hook: &Hook) -> Option<u64> {
    let descriptor = ebpf.program(hook.program)?.fd().ok()?.as_fd().as_raw_fd();
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
    let mut lines = info.lines();
    let count = lines.find_map(|line| line.strip_prefix("recursion_misses:"))?;
    count.trim().parse().ok()
}

fn program<'a>(ebpf: &'a mut Ebpf, hook: &Hook) -> Result<&'a mut Program> {
    let program = ebpf.program_mut(hook.program);
    program.with_context(|| missing(hook.program))
}

/// Returns the obstacle for an error in attaching `hook` or, without one, in loading the object.
pub fn refusal(error: &anyhow::Error, hook: Option<&Hook>) -> Obstacle {
    let is_denied = (error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>()))
    .any(|cause| cause.kind() == io::ErrorKind::PermissionDenied);
    // The verifier rejects a program with the same errno, but then it has written a log.
    let is_rejected_by_verifier = matches!(
        error.downcast_ref(),
        Some(ProgramError::LoadError { verifier_log, .. }) if !verifier_log.to_string().is_empty()
    );
    Obstacle::AttachRefused {
        target: hook.map(|hook| hook.attachment.target.clone()),
        group: hook.and_then(|hook| hook.group),
        is_permission_denied: is_denied && !is_rejected_by_verifier,
        error: format!("{error:#}"),
    }
}
