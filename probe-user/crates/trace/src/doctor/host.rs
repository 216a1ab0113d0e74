//! What tracing needs of the running kernel and of this process.

use std::path::Path;

use kcompat_kernel::Kernel;
use kcompat_report::{Code, Finding, Verdict};

use super::{Check, Diagnosis, perf};
use crate::{
    plan::{self, Obstacle, Outcome, Selection},
    runtime as trace,
};

/// Examines the host. With the privileges for it, each probe is attached and taken off again.
pub fn examine(selection: &Selection) -> Diagnosis {
    let (host, privileges) = (trace::open_host(), trace::require_privileges());
    let mut checks = vec![
        match &host {
            Ok(_) => fine("btf", "the kernel describes its types in /sys/kernel/btf"),
            Err(error) => failed("btf", error.root_cause()),
        },
        match &privileges {
            Ok(()) => fine(
                "privileges",
                "this process has CAP_BPF and CAP_PERFMON, or CAP_SYS_ADMIN",
            ),
            Err(error) => failed("privileges", error),
        },
        lockdown(),
    ];
    let mut probes = Vec::new();
    if let Ok(host) = &host {
        probes = plan::check(host, selection);
        checks.extend(features(host));
        checks.push(modules(&probes));
        if privileges.is_ok() {
            attach(&mut probes);
        }
    }
    let works = |probe: &Outcome| probe.loads();
    let probes_work = if selection.named.is_empty() {
        probes.iter().any(works)
    } else {
        probes.iter().all(works)
    };
    Diagnosis {
        host: host.ok(),
        is_traceable: probes_work && checks.iter().all(|check| check.verdict != Verdict::Fail),
        checks,
        probes,
        perf: perf::features(),
    }
}

fn fine(name: &'static str, message: &str) -> Check {
    Check {
        name,
        verdict: Verdict::Ok,
        message: message.to_owned(),
        help: None,
    }
}

fn amiss(name: &'static str, verdict: Verdict, message: &str, help: &str) -> Check {
    Check {
        verdict,
        help: Some(help.to_owned()),
        ..fine(name, message)
    }
}

/// From an error that reads "what is wrong; what to do".
fn failed(name: &'static str, error: impl ToString) -> Check {
    let error = error.to_string();
    let (message, help) = error
        .split_once("; ")
        .unwrap_or((&error, "see the message"));
    amiss(name, Verdict::Fail, message, help)
}

fn lockdown() -> Check {
    const NAME: &str = "lockdown";
    if let Err(error) = trace::require_no_lockdown() {
        return failed(NAME, error);
    }
    match trace::lockdown_mode() {
        Some(mode) => fine(NAME, &format!("the mode is {mode}, which allows tracing")),
        None if Path::new("/sys/kernel/security/lsm").exists() => {
            fine(NAME, "the kernel has no lockdown")
        }
        None => amiss(
            NAME,
            Verdict::Unknown,
            "the mode cannot be read; if the probes attach, it allows tracing",
            "mount securityfs at /sys/kernel/security",
        ),
    }
}

fn features(host: &Kernel) -> [Check; 3] {
    let judge = |name, has: Option<bool>, without: Verdict, lack: &str, help: &str| match has {
        Some(true) => fine(name, "available"),
        Some(false) => amiss(name, without, lack, help),
        None => amiss(
            name,
            Verdict::Unknown,
            "nothing shows whether the kernel has them",
            "put the kernel's config in /boot",
        ),
    };
    [
        judge(
            "kprobes",
            host.has_option(kcompat_releases::config::KPROBE_EVENTS),
            Verdict::Warn,
            "the kernel has none, and only the perf probe can do without",
            "use a kernel that is built with CONFIG_KPROBE_EVENTS",
        ),
        judge(
            "fexit",
            plan::has_fexit(host),
            Verdict::Warn,
            "the kernel has none that is safe, so every system call pays while a probe runs",
            "use Linux 5.12 or later, built with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS",
        ),
        judge(
            "ring-buffers",
            plan::has_ring_buffers(host),
            Verdict::Fail,
            "the kernel has no eBPF ring buffers",
            "use Linux 5.8 or later",
        ),
    ]
}

fn modules(probes: &[Outcome]) -> Check {
    let obstacles = probes.iter().flat_map(|probe| &probe.plan.obstacles);
    let mut missing: Vec<_> = obstacles
        .filter_map(|obstacle| match obstacle {
            Obstacle::ModuleNotLoaded { module } => Some(*module),
            _ => None,
        })
        .collect();
    missing.dedup();
    let is_loaded = |module: &&str| Path::new("/sys/module").join(module).exists();
    let loaded: Vec<_> = plan::MODULES.into_iter().filter(is_loaded).collect();
    let loaded = match &loaded[..] {
        [] => "no RDMA module is loaded".to_owned(),
        names => format!("loaded: {}", names.join(", ")),
    };
    if missing.is_empty() {
        return fine("modules", &loaded);
    }
    let help = format!(
        "run `modprobe --all {}`, or let `trace` wait for them",
        missing.join(" ")
    );
    amiss("modules", Verdict::Warn, &loaded, &help)
}

/// Lets the kernel have the last word on each probe that is not ruled out.
fn attach(probes: &mut [Outcome]) {
    let mut candidates: Vec<_> = probes.iter_mut().filter(|probe| probe.loads()).collect();
    let plans: Vec<_> = candidates.iter().map(|probe| &probe.plan).collect();
    let results = trace::try_to_attach(&plans);
    for (probe, result) in candidates.iter_mut().zip(results) {
        probe
            .findings
            .retain(|finding| finding.verdict != Verdict::Unknown);
        let help = "put right what the checks above found; if that is nothing, report it";
        let refusal = |error| Finding::fail(Code::AttachRefused, format!("{error:#}"), help);
        probe.findings.extend(result.err().map(refusal));
        probe.verdict = Verdict::worst(&probe.findings);
    }
}
