//! Checks what tracing needs of the running kernel and of this process.

use std::path::Path;

use anyhow::Result;
use kcompat_kernel::Kernel;
use kcompat_releases::{config, tracing};
use kcompat_report::Verdict;

use super::{
    diagnosis::{Check, Diagnosis},
    perf,
};
use crate::{
    outcome::{Outcome, Selection, check},
    paths::HOOKED_MODULES,
    plan::{obstacle::Obstacle, support},
    runtime::{
        privilege::{self, Forbidden},
        sessions::try_to_attach,
        watch::open_host,
    },
};

const VMLINUX_BTF: &str = "/sys/kernel/btf/vmlinux";

/// Examines the host. Given the privileges, it attaches each read path and detaches it again.
pub fn examine(selection: &Selection) -> Diagnosis {
    let (host, privileges) = (open_host(), privilege::require_privileges());
    let mut checks = vec![
        check_btf(&host),
        check_privileges(privileges),
        check_lockdown(),
    ];
    let mut outcomes = Vec::new();
    if let Ok(host) = &host {
        outcomes = check(host, selection);
        checks.extend(check_features(host));
        checks.push(check_modules(&outcomes));
        if privileges.is_ok() {
            confirm_by_attaching(&mut outcomes);
        }
    }
    let paths_work = outcomes.iter().any(Outcome::loads) && !outcomes.iter().any(Outcome::is_gap);
    Diagnosis {
        host: host.ok(),
        is_traceable: paths_work && checks.iter().all(|check| check.verdict != Verdict::Fail),
        checks,
        read_paths: outcomes,
        perf: perf::features(),
    }
}

fn check_btf(host: &Result<Kernel>) -> Check {
    const NAME: &str = "btf";
    match host {
        Ok(_) => Check::ok(NAME, "the kernel describes its types in /sys/kernel/btf"),
        Err(_) if matches!(Path::new(VMLINUX_BTF).try_exists(), Ok(false)) => Check::problem(
            NAME,
            Verdict::Fail,
            &format!("this kernel has no BTF ({VMLINUX_BTF} is missing)"),
            "boot one built with CONFIG_DEBUG_INFO_BTF=y, or mount sysfs if this is a container",
        ),
        Err(error) => Check::problem(
            NAME,
            Verdict::Fail,
            &error.root_cause().to_string(),
            &format!("check that {VMLINUX_BTF} is readable"),
        ),
    }
}

fn check_privileges(privileges: Result<(), Forbidden>) -> Check {
    const NAME: &str = "privileges";
    match privileges {
        Ok(()) => Check::ok(
            NAME,
            "this process has CAP_BPF and CAP_PERFMON, or CAP_SYS_ADMIN",
        ),
        Err(reason) => Check::problem(NAME, Verdict::Fail, reason.problem(), reason.help()),
    }
}

fn check_lockdown() -> Check {
    const NAME: &str = "lockdown";
    if let Err(reason) = privilege::require_no_lockdown() {
        return Check::problem(NAME, Verdict::Fail, reason.problem(), reason.help());
    }
    match privilege::lockdown_mode() {
        Some(mode) => Check::ok(NAME, &format!("the mode is {mode}, which allows tracing")),
        None if Path::new("/sys/kernel/security/lsm").exists() => {
            Check::ok(NAME, "the kernel has no lockdown")
        }
        None => Check::problem(
            NAME,
            Verdict::Unknown,
            "the mode cannot be read; if the hooks attach, it allows tracing",
            "mount securityfs at /sys/kernel/security",
        ),
    }
}

fn check_features(host: &Kernel) -> [Check; 3] {
    let feature = |name, is_available, if_missing, message: &str, help: &str| match is_available {
        Some(true) => Check::ok(name, "available"),
        Some(false) => Check::problem(name, if_missing, message, help),
        None => Check::problem(
            name,
            Verdict::Unknown,
            "nothing shows whether the kernel has them",
            "put the kernel's config in /boot",
        ),
    };
    [
        feature(
            "kprobes",
            host.has_option(config::KPROBE_EVENTS),
            Verdict::Warn,
            "the kernel has none, and only the perf read path works without them",
            "use a kernel that is built with CONFIG_KPROBE_EVENTS",
        ),
        feature(
            "fexit",
            support::has_fexit(host),
            Verdict::Warn,
            "the kernel has no safe fexit, so tracing slows down every system call",
            &format!(
                "use Linux {} or later, built with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS",
                tracing::SAFE_FEXIT.since
            ),
        ),
        feature(
            "ring-buffers",
            support::has_ring_buffers(host),
            Verdict::Fail,
            "the kernel has no eBPF ring buffers",
            &format!("use Linux {} or later", tracing::RING_BUFFERS.since),
        ),
    ]
}

fn check_modules(outcomes: &[Outcome]) -> Check {
    const NAME: &str = "modules";
    let mut missing: Vec<_> = (outcomes.iter())
        .flat_map(|outcome| &outcome.plan.obstacles)
        .filter_map(|obstacle| match obstacle {
            Obstacle::ModuleNotLoaded { module } => Some(*module),
            _ => None,
        })
        .collect();
    missing.dedup();
    let mut loaded = HOOKED_MODULES.clone();
    loaded.retain(|module| Path::new("/sys/module").join(module).exists());
    let message = match &loaded[..] {
        [] => "no RDMA module is loaded".to_owned(),
        names => format!("loaded: {}", names.join(", ")),
    };
    if missing.is_empty() {
        return Check::ok(NAME, &message);
    }
    let help = format!(
        "run `modprobe --all {}`, or let `trace` wait for them",
        missing.join(" ")
    );
    Check::problem(NAME, Verdict::Warn, &message, &help)
}

/// Attaches each read path that is not ruled out, and replaces what was unknown with the result.
fn confirm_by_attaching(outcomes: &mut [Outcome]) {
    let refusals = try_to_attach(&Vec::from_iter(
        outcomes.iter().filter(|outcome| outcome.loads()),
    ));
    let candidates = outcomes.iter_mut().filter(|outcome| outcome.loads());
    for (outcome, refusal) in candidates.zip(refusals) {
        outcome.settle(refusal.as_ref());
    }
}
