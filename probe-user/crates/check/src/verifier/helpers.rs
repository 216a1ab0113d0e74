//! Whether a program may call a helper.

use kcompat_releases::{
    config::{self, ConfigOption},
    feature,
    helpers::{self, Caller, Permission},
    hooks,
    uapi::{Enumerator, Helper, ProgramType},
};

use crate::{
    diagnostic::{self, Diagnostic, FeatureUser, HelperFault, MissingEvidence, Note, Problem},
    kernel::KernelFacts,
    load::ProgramLoad,
    program::section::{Hook, Section},
};

/// Checks a reachable call of the helper with this number.
pub fn check_call(load: &ProgramLoad<'_>, number: i32) -> Option<Diagnostic> {
    let Some(helper) = Helper::from_number(number) else {
        return Some(Problem::HelperNumber(number).fail());
    };
    let helper = probe_read_fallback(load, helper).unwrap_or(helper);
    let failure = |fault| Problem::Helper(helper, fault).fail();
    let lacks_gpl = || helper.is_gpl_only() && !helpers::is_gpl_compatible(&load.object.license);
    (load.facts)
        .require_enumerator(Enumerator::Helper(helper), || failure(HelperFault::Missing))
        .or_else(|| lacks_gpl().then(|| failure(HelperFault::GplOnly)))
        .or_else(|| section_restriction(&load.section, helper).map(failure))
        .or_else(|| check_kernel_support(load, helper))
        .or_else(|| check_permission(load, helper))
}

/// Returns the older helper that the loader calls in place of `helper`.
fn probe_read_fallback(load: &ProgramLoad<'_>, helper: Helper) -> Option<Helper> {
    let fallback = match helper {
        Helper::ProbeReadUser | Helper::ProbeReadKernel => Helper::ProbeRead,
        Helper::ProbeReadUserStr | Helper::ProbeReadKernelStr => Helper::ProbeReadStr,
        _ => return None,
    };
    let is_needed = match load
        .facts
        .has_enumerator(Enumerator::Helper(Helper::ProbeReadKernel))
    {
        Some(has) => !has,
        // A tracing program may call whichever the kernel has.
        None => load.section.is_tracing(),
    };
    (is_needed && load.object.loader.falls_back_to_probe_read()).then_some(fallback)
}

/// The conditions in the kernel's `*_func_proto` switches and in `check_helper_call` that
/// the tables cannot express.
fn section_restriction(section: &Section, helper: Helper) -> Option<HelperFault> {
    use Helper::*;
    let (hook, program_type) = (section.hook(), section.program_type());
    let is_on_function = matches!(hook, Hook::Fentry | Hook::Fexit | Hook::ModifyReturn);
    let uses_btf = matches!(program_type, Some(ProgramType::Tracing | ProgramType::Lsm));
    let may_sleep = section.is_sleepable() || matches!(program_type, Some(ProgramType::Ext) | None);
    Some(match helper {
        CopyFromUser | CopyFromUserTask | ImaInodeHash | ImaFileHash if !may_sleep => {
            HelperFault::NeedsSleepable
        }
        SpinLock if section.is_tracing() => HelperFault::NotForTracing,
        GetFuncIp if uses_btf && !is_on_function => HelperFault::NeedsFunctionHook,
        GetFuncArg | GetFuncArgCnt | GetAttachCookie if hook == Hook::Iterator => {
            HelperFault::NotForIterators
        }
        GetFuncRet if matches!(hook, Hook::Fentry | Hook::BtfTracepoint | Hook::Iterator) => {
            HelperFault::NeedsReturnHook
        }
        _ => return None,
    })
}

/// Checks the helpers that depend on the kernel's own BTF or on the attach target.
fn check_kernel_support(load: &ProgramLoad<'_>, helper: Helper) -> Option<Diagnostic> {
    use Helper::*;
    let (facts, section) = (load.facts, &load.section);
    match helper {
        // The verifier looks the types of their results up in the kernel's own BTF.
        GetCurrentTaskBtf | SkcToTcp6Sock | SkcToTcpSock | SkcToTcpTimewaitSock
        | SkcToTcpRequestSock | SkcToUdp6Sock | SkcToUnixSock | SkcToMptcpSock => Some(
            facts
                .require_own_btf()?
                .with_note(Note::HelperNeedsBtf(helper)),
        ),
        OverrideReturn if section.hook() == Hook::Kprobe => {
            let is_allowed = facts.allows_error_injection(section.target.as_deref()?);
            Problem::Helper(helper, HelperFault::NeedsErrorInjection).fail_unless(is_allowed)
        }
        DPath => {
            let is_allowed = allows_d_path(facts, section).ok_or(MissingEvidence::TableEntry);
            Problem::Helper(helper, HelperFault::NotOnThisHook).fail_unless(is_allowed)
        }
        _ => None,
    }
}

/// `bpf_d_path_allowed` in kernel/trace/bpf_trace.c; `None` if the tables do not tell.
fn allows_d_path(facts: &KernelFacts<'_>, section: &Section) -> Option<bool> {
    match (section.hook(), section.target.as_deref()) {
        (Hook::Lsm, _) if facts.releases.has(feature::D_PATH_IN_LSM) == Some(false) => Some(false),
        (Hook::Lsm, Some(hook)) => hooks::is_sleepable_lsm_hook(facts.releases, hook),
        (Hook::Fentry | Hook::Fexit | Hook::ModifyReturn | Hook::BtfTracepoint, Some(function)) => {
            Some(hooks::D_PATH_ALLOWLIST.contains(&function))
        }
        _ => Some(true),
    }
}

/// Checks that the program's type has the helper.
fn check_permission(load: &ProgramLoad<'_>, helper: Helper) -> Option<Diagnostic> {
    let (facts, section) = (load.facts, &load.section);
    let tp_btf_feature = match helper {
        Helper::GetAttachCookie => Some(feature::TRACEPOINT_COOKIES),
        Helper::GetFuncArg | Helper::GetFuncArgCnt => Some(feature::TRACEPOINT_ARGUMENTS),
        _ => None,
    };
    if let Some(feature) = tp_btf_feature.filter(|_| section.hook() == Hook::BtfTracepoint) {
        return facts.require_feature(feature, FeatureUser::Helper(helper));
    }
    let (caller, prefix) = (caller(load)?, section.prefix);
    let denied = || Problem::Helper(helper, HelperFault::NotForSection { prefix });
    let diagnostic = match facts.permission(caller, helper) {
        Permission::Allowed(options) => diagnostic::worst(
            options
                .iter()
                .filter_map(|&option| check_option(facts, helper, option)),
        )?,
        // Each kind of struct_ops adds helpers of its own.
        Permission::Denied if caller != Caller::OtherStructOps => denied().fail(),
        Permission::Denied | Permission::Unknown => denied().uncertain(MissingEvidence::TableEntry),
    };
    // So does each iterator.
    let may_be_added = section.hook() == Hook::Iterator
        && matches!(helper, Helper::Getsockopt | Helper::Setsockopt);
    Some(diagnostic.with_missing(may_be_added.then_some(MissingEvidence::TableEntry)))
}

/// Returns `None` if the program takes its helpers from a program that is chosen at run time.
pub(super) fn caller(load: &ProgramLoad<'_>) -> Option<Caller> {
    let definition = load.section.definition?;
    Some(match definition.program_type {
        ProgramType::Ext => return None,
        ProgramType::StructOps => {
            let mut owners =
                (load.object.struct_ops.iter()).filter(|ops| ops.has_member(load.program));
            if owners.any(|ops| ops.kind == "tcp_congestion_ops") {
                Caller::TcpCongestionOps
            } else {
                Caller::OtherStructOps
            }
        }
        other => Caller::Program(other, definition.attach_type),
    })
}

/// Checks an `option` without which the kernel leaves `helper` out.
fn check_option(
    facts: &KernelFacts<'_>,
    helper: Helper,
    option: ConfigOption,
) -> Option<Diagnostic> {
    let option_exists = match option {
        config::ARCH_HAS_NON_OVERLAPPING_ADDRESS_SPACE => {
            facts.has_feature(feature::SEPARATE_ADDRESS_SPACES)
        }
        _ => Ok(true),
    };
    match facts.kernel.has_option(option) {
        Some(true) => None,
        Some(false) => {
            Problem::Helper(helper, HelperFault::OptionOff(option)).fail_if(option_exists)
        }
        None => (option_exists != Ok(false)).then(|| {
            Problem::Helper(helper, HelperFault::OptionUnknown(option))
                .uncertain(MissingEvidence::Config)
        }),
    }
}
