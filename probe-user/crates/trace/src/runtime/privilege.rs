//! Checks whether this process may trace.

use std::fs;

const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;
const CAP_BPF: u32 = 39;

/// The reason why this process may not trace.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{}; {}", self.problem(), self.help())]
pub enum Forbidden {
    MissingCapabilities,
    LockedDown,
}

impl Forbidden {
    pub(crate) fn problem(self) -> &'static str {
        match self {
            Self::MissingCapabilities => "tracing needs privileges that this process does not have",
            Self::LockedDown => {
                "the kernel is locked down for confidentiality, which forbids reading its memory"
            }
        }
    }

    pub(crate) fn help(self) -> &'static str {
        match self {
            Self::MissingCapabilities => "run it as root, or with CAP_BPF and CAP_PERFMON",
            Self::LockedDown => "boot with lockdown=integrity or with no lockdown",
        }
    }
}

/// Fails if the process is known to lack the capabilities. The kernel may refuse it even with them.
pub fn require_privileges() -> Result<(), Forbidden> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let effective = effective.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    let has = |capability: u32| effective.is_none_or(|mask| mask >> capability & 1 == 1);
    if has(CAP_SYS_ADMIN) || (has(CAP_BPF) && has(CAP_PERFMON)) {
        Ok(())
    } else {
        Err(Forbidden::MissingCapabilities)
    }
}

/// Returns the kernel's lockdown mode, if it can be read.
pub fn lockdown_mode() -> Option<String> {
    // The file lists the modes, with the current one in brackets.
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").ok()?;
    modes.split(['[', ']']).nth(1).map(str::to_owned)
}

/// Fails if the kernel's lockdown mode forbids tracing.
pub fn require_no_lockdown() -> Result<(), Forbidden> {
    match lockdown_mode().as_deref() {
        Some("confidentiality") => Err(Forbidden::LockedDown),
        _ => Ok(()),
    }
}
