//! Whether this process may trace.

use std::fs;

use anyhow::{Result, ensure};

const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;
const CAP_BPF: u32 = 39;

/// Fails if the process plainly lacks the capabilities. The kernel may still refuse one that has them.
pub fn require_privileges() -> Result<()> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let effective = effective.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    let has = |capability: u32| effective.is_none_or(|mask| mask >> capability & 1 == 1);
    ensure!(
        has(CAP_SYS_ADMIN) || (has(CAP_BPF) && has(CAP_PERFMON)),
        "tracing needs privileges that this process does not have; run it as root, or with CAP_BPF and CAP_PERFMON"
    );
    Ok(())
}

/// The kernel's lockdown mode, if it has one that can be read.
pub fn lockdown_mode() -> Option<String> {
    // The file lists the modes, with the one in force in brackets.
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").ok()?;
    modes.split(['[', ']']).nth(1).map(str::to_owned)
}

pub fn require_no_lockdown() -> Result<()> {
    ensure!(
        lockdown_mode().is_none_or(|mode| mode != "confidentiality"),
        "the kernel is locked down for confidentiality, which forbids reading its memory; \
         boot with lockdown=integrity or with no lockdown"
    );
    Ok(())
}

/// Adds advice to an error that is the kernel's refusal.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    // The verifier refuses a program with the same errno, and then says why itself.
    let has_reason = format!("{error:#}").contains("verification time");
    if !has_reason && causes.any(|cause| cause.kind() == std::io::ErrorKind::PermissionDenied) {
        error.context(
            "the kernel refused; tracing needs CAP_BPF and CAP_PERFMON outside any user namespace, no \
             lockdown, kernel.perf_event_paranoid at 2 or less unless you are root, and before Linux \
             5.11 `ulimit -l unlimited` or CAP_SYS_RESOURCE",
        )
    } else {
        error
    }
}
