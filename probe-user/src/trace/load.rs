//! Loading the eBPF object and attaching a plan's hooks.

use anyhow::{Context as _, Result, ensure};
use aya::{
    Btf, Ebpf, EbpfLoader, Pod,
    maps::HashMap,
    programs::{FExit, KProbe, RawTracePoint},
};
use kcompat_ebpf::{COMM_LEN, DEVICE_NAME_LEN, filter};
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use super::{Filter, Settings};
use crate::plan::{Hook, HookKind, Plan};

/// `cargo xtask build-ebpf` makes these.
fn object() -> Result<&'static [u8]> {
    if cfg!(target_arch = "x86_64") {
        Ok(aya::include_bytes_aligned!(
            "../../../probe-ebpf/objects/amd64.o"
        ))
    } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
        Ok(aya::include_bytes_aligned!(
            "../../../probe-ebpf/objects/arm64.o"
        ))
    } else {
        anyhow::bail!("only the amd64 and arm64 builds of kcompat can trace")
    }
}

/// Creates the maps, with the plans' offsets and the filter in them. No program is loaded yet.
pub fn load(plans: &[Plan], settings: &Settings) -> Result<Ebpf> {
    // Before Linux 5.11, maps count against this limit. If it cannot be raised, they may still fit.
    let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);

    let offsets = plans.iter().flat_map(|plan| &plan.offsets);
    let offsets = offsets.map(|found| Ok((found.global, u32::try_from(found.offset.0)?)));
    let offsets = offsets.collect::<Result<Vec<_>>>()?;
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

    let mut loader = EbpfLoader::new();
    loader
        .btf(None)
        .override_global(aya_log::LEVEL, &log_level, true)
        .override_global("FILTERS", &filters, true)
        .map_max_entries("EVENTS", settings.ring_bytes);
    for (global, offset) in &offsets {
        loader.override_global(global, offset, true);
    }
    for (map, _, len) in sets {
        loader.map_max_entries(map, u32::try_from(len.max(1))?);
    }
    let mut ebpf = loader
        .load(object()?)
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

/// Attaches every hook, in order. They stay attached for as long as `ebpf` lives, and no longer.
pub fn attach(ebpf: &mut Ebpf, plans: &[Plan]) -> Result<()> {
    let mut kernel_btf = None;
    for hook in plans.iter().flat_map(|plan| &plan.hooks) {
        attach_one(ebpf, hook, &mut kernel_btf).with_context(|| format!("cannot attach {hook}"))?;
        log::info!("attached {hook}");
    }
    Ok(())
}

fn attach_one(ebpf: &mut Ebpf, hook: &Hook, kernel_btf: &mut Option<Btf>) -> Result<()> {
    let program = ebpf
        .program_mut(hook.program)
        .with_context(|| missing(hook.program))?;
    match hook.kind {
        HookKind::Kprobe => {
            let program: &mut KProbe = program.try_into()?;
            program.load()?;
            program.attach(hook.qualified_target(), 0)?;
        }
        HookKind::Fexit => {
            let btf = match kernel_btf {
                Some(btf) => btf,
                None => kernel_btf.insert(Btf::from_sys_fs()?),
            };
            let program: &mut FExit = program.try_into()?;
            program.load(&hook.target, btf)?;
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
