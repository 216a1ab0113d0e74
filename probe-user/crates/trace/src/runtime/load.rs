//! Loading the eBPF object and attaching a plan's hooks.

use std::{
    fs,
    os::fd::{AsFd as _, AsRawFd as _},
};

use anyhow::{Context as _, Result, ensure};
use aya::{
    Btf, Ebpf, EbpfLoader, Pod,
    maps::HashMap,
    programs::{FEntry, FExit, KProbe, Program, RawTracePoint},
};
use kcompat_ebpf::{COMM_LEN, DEVICE_NAME_LEN, LATE_OFFSETS, MAX_CALLS, filter};
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use super::{Filter, Settings, globals::with_globals};
use crate::plan::{Hook, HookKind, Plan, ReadPath};

/// The maps that only one probe fills, and their sizes for that one.
const PRIVATE_MAPS: [(&str, ReadPath, u32); 3] = [
    ("REQUESTS", ReadPath::Mad, MAX_CALLS),
    ("SENT", ReadPath::Mad, MAX_CALLS),
    ("TIMESTAMPS", ReadPath::Hwstats, 4096),
];

/// `cargo xtask build-ebpf` makes these.
fn object() -> Result<&'static [u8]> {
    if cfg!(target_arch = "x86_64") {
        Ok(aya::include_bytes_aligned!(
            "../../../../../probe-ebpf/objects/amd64.o"
        ))
    } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
        Ok(aya::include_bytes_aligned!(
            "../../../../../probe-ebpf/objects/arm64.o"
        ))
    } else {
        anyhow::bail!("only the amd64 and arm64 builds of kcompat can trace")
    }
}

/// Creates the maps, with the plan's offsets and the filter in them. No program is loaded yet.
pub fn load(plan: &Plan, settings: &Settings, loader: &mut Loader) -> Result<Ebpf> {
    // Before Linux 5.11, maps count against this limit. If it cannot be raised, they may still fit.
    let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);

    let offsets = plan.offsets.iter();
    let offsets = offsets.filter(|found| !LATE_OFFSETS.contains(&found.global));
    let offsets = offsets.map(|found| {
        Ok((
            found.global,
            u32::try_from(found.offset.0)?.to_ne_bytes().to_vec(),
        ))
    });
    let mut globals = offsets.collect::<Result<Vec<_>>>()?;
    let log_level = if log::log_enabled!(log::Level::Debug) {
        aya_log::Level::Debug as u8
    } else {
        0
    };
    let Filter {
        pids,
        comms,
        devices,
    } = &settings.filter;
    let sets = [
        ("WANTED_PIDS", filter::PID, pids.len()),
        ("WANTED_COMMS", filter::COMM, comms.len()),
        ("WANTED_DEVICES", filter::DEVICE, devices.len()),
    ];
    let filters: u32 = sets
        .iter()
        .filter(|&&(.., len)| len > 0)
        .map(|&(_, bit, _)| bit)
        .sum();

    globals.extend([
        (aya_log::LEVEL, vec![log_level]),
        ("FILTERS", filters.to_ne_bytes().to_vec()),
    ]);
    let loader = loader.objects.get_or_insert_with(EbpfLoader::new).btf(None);
    loader.map_max_entries("EVENTS", settings.ring_bytes);
    for (map, _, len) in sets {
        loader.map_max_entries(map, u32::try_from(len.max(1))?);
    }
    for (map, user, size) in PRIVATE_MAPS {
        loader.map_max_entries(map, if user == plan.probe { size } else { 1 });
    }
    let mut ebpf = loader
        .load(&with_globals(object()?, &globals)?)
        .context("cannot create the eBPF maps")?;

    fill(&mut ebpf, "WANTED_PIDS", pids.iter().copied())?;
    // The kernel cuts a task's name to fit, so a longer one is cut the same way.
    fill(
        &mut ebpf,
        "WANTED_COMMS",
        comms.iter().map(|comm| padded::<COMM_LEN>(comm)),
    )?;
    ensure!(
        devices.iter().all(|name| name.len() < DEVICE_NAME_LEN),
        "a device's name has at most 63 bytes"
    );
    fill(
        &mut ebpf,
        "WANTED_DEVICES",
        devices.iter().map(|name| padded::<DEVICE_NAME_LEN>(name)),
    )?;
    Ok(ebpf)
}

fn fill<K: Pod>(ebpf: &mut Ebpf, name: &str, mut keys: impl Iterator<Item = K>) -> Result<()> {
    let mut set =
        HashMap::<_, K, u8>::try_from(ebpf.map_mut(name).with_context(|| missing(name))?)?;
    Ok(keys.try_for_each(|key| set.insert(key, 1, 0))?)
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    let (mut field, len) = ([0; N], text.len().min(N - 1));
    field[..len].copy_from_slice(&text.as_bytes()[..len]);
    field
}

pub fn missing(name: &str) -> String {
    format!("the eBPF object has no {name}; rebuild it with `cargo xtask build-ebpf`")
}

/// What aya parses the running kernel's BTF for, which is slow and so is shared by the probes.
#[derive(Default)]
pub struct Loader {
    objects: Option<EbpfLoader<'static>>,
    btf: Option<Btf>,
}

impl Loader {
    fn btf(&mut self) -> Result<&Btf> {
        let btf = self.btf.take().map_or_else(Btf::from_sys_fs, Ok)?;
        Ok(self.btf.insert(btf))
    }
}

/// Loads and attaches a hook's program. It stays attached for as long as `ebpf` lives, and no longer.
pub fn attach(ebpf: &mut Ebpf, hook: &Hook, loader: &mut Loader) -> Result<()> {
    let attached = attach_program(program(ebpf, hook)?, hook, loader);
    match attached {
        Ok(()) => log::info!("attached {hook}"),
        Err(_) => detach(ebpf, hook),
    }
    attached.with_context(|| format!("cannot attach {hook}"))
}

fn attach_program(program: &mut Program, hook: &Hook, loader: &mut Loader) -> Result<()> {
    match hook.kind {
        HookKind::Kprobe => {
            let program: &mut KProbe = program.try_into()?;
            program.load()?;
            program.attach(hook.qualified_target(), 0)?;
        }
        HookKind::Fentry => {
            let program: &mut FEntry = program.try_into()?;
            program.load(&hook.target, loader.btf()?)?;
            program.attach()?;
        }
        HookKind::Fexit => {
            let program: &mut FExit = program.try_into()?;
            program.load(&hook.target, loader.btf()?)?;
            program.attach()?;
        }
        HookKind::RawTracepoint => {
            let program: &mut RawTracePoint = program.try_into()?;
            program.load()?;
            program.attach(&hook.target)?;
        }
    }
    Ok(())
}

/// Detaches and unloads a hook's program, if it is loaded.
pub fn detach(ebpf: &mut Ebpf, hook: &Hook) {
    let _ = match program(ebpf, hook) {
        Ok(Program::KProbe(program)) => program.unload(),
        Ok(Program::FEntry(program)) => program.unload(),
        Ok(Program::FExit(program)) => program.unload(),
        Ok(Program::RawTracePoint(program)) => program.unload(),
        _ => Ok(()),
    };
}

/// How often the kernel did not run a hook because eBPF was busy on that CPU, where it tells.
pub fn misses(ebpf: &Ebpf, hook: &Hook) -> Option<u64> {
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
