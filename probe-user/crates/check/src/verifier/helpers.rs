//! Whether a program may call a helper.

use kcompat_releases::{
    config::{self, ConfigOption},
    feature,
    helpers::{self, Caller, Permission},
    lists::{self, IdSet},
    uapi::{AttachType, Enumerator, Helper, ProgramType},
};

use crate::{
    attach,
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
    (load.facts)
        .require_enumerator(Enumerator::Helper(helper), || failure(HelperFault::Missing))
        .or_else(|| check_licence(load, helper))
        .or_else(|| {
            let fault = section_restriction(&load.section, helper)
                .or_else(|| member_restriction(load, helper))?;
            Some(failure(fault).with_missing(load.facts.release_gap()))
        })
        .or_else(|| check_kernel_support(load, helper))
        .or_else(|| check_permission(load, helper))
}

fn check_licence(load: &ProgramLoad<'_>, helper: Helper) -> Option<Diagnostic> {
    if helpers::is_gpl_compatible(&load.object.license) {
        return None;
    }
    // A program that takes its helpers from another has at least those of the base set.
    let caller = caller(load).unwrap_or(Caller::OtherStructOps);
    let prototypes = load.facts.helper_prototypes(caller, helper);
    let is_gpl_only = |prototype: &helpers::Prototype| prototype.is_gpl_only;
    prototypes.iter().any(is_gpl_only).then(|| {
        let missing = (!prototypes.iter().all(is_gpl_only)).then(|| load.facts.table_gap());
        Problem::Helper(helper, HelperFault::GplOnly)
            .fail()
            .with_missing(missing)
    })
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
    is_needed.then_some(fallback)
}

/// The conditions in the kernel's `*_func_proto` switches and in `check_helper_call` that
/// the tables cannot express.
fn section_restriction(section: &Section, helper: Helper) -> Option<HelperFault> {
    use Helper::*;
    let (hook, program_type) = (section.hook(), section.program_type());
    let is_tracing_type = program_type == Some(ProgramType::Tracing);
    let is_on_function = is_tracing_type && !matches!(hook, Hook::BtfTracepoint | Hook::Iterator);
    let is_lsm_cgroup = section.definition?.attach_type == Some(AttachType::LsmCgroup);
    let is_on_storage =
        || (section.target.as_deref()).is_some_and(|it| it.starts_with("bpf_sk_storage"));
    let may_sleep = section.is_sleepable() || matches!(program_type, Some(ProgramType::Ext) | None);
    Some(match helper {
        CopyFromUser | CopyFromUserTask | ImaInodeHash | ImaFileHash if !may_sleep => {
            HelperFault::NeedsSleepable
        }
        SpinLock if section.is_tracing() => HelperFault::NotForTracing,
        GetFuncIp
            if !is_on_function
                && !matches!(program_type?, ProgramType::Kprobe | ProgramType::Ext) =>
        {
            HelperFault::NeedsFunctionHook
        }
        GetFuncArg | GetFuncArgCnt | GetAttachCookie if hook == Hook::Iterator => {
            HelperFault::NotForIterators
        }
        GetFuncRet if is_tracing_type && !is_on_function => HelperFault::NeedsTrampoline,
        GetFuncArg | GetFuncArgCnt | GetFuncRet | GetAttachCookie if is_lsm_cgroup => {
            HelperFault::NeedsTrampoline
        }
        // `bpf_sk_storage_tracing_allowed` in net/core/bpf_sk_storage.c.
        SkStorageGet | SkStorageDelete if is_on_function && is_on_storage() => {
            HelperFault::NotOnItself
        }
        SkStorageGet | SkStorageDelete
            if is_on_function && matches!(hook, Hook::ModifyReturn | Hook::Multi) =>
        {
            HelperFault::NotForSection {
                prefix: section.prefix,
            }
        }
        _ => return None,
    })
}

/// `bpf_tcp_ca_get_func_proto` in net/ipv4/bpf_tcp_ca.c.
fn member_restriction(load: &ProgramLoad<'_>, helper: Helper) -> Option<HelperFault> {
    const RELEASE: &str = "release";
    let is_own = |(name, function): &(String, Option<usize>)| {
        name == RELEASE && *function == Some(load.program.function)
    };
    let is_barred = matches!(helper, Helper::Getsockopt | Helper::Setsockopt)
        && caller(load) == Some(Caller::TcpCongestionOps)
        && (load.object.struct_ops.iter()).any(|ops| ops.members.iter().any(is_own));
    is_barred.then_some(HelperFault::NotForMember(RELEASE))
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
        DPath => Problem::Helper(helper, HelperFault::NotOnThisHook)
            .fail_unless(allows_d_path(facts, section)),
        Getsockopt | Setsockopt if section.hook() == Hook::Iterator => {
            let is_added =
                lists::is_iterator_with_helpers(facts.releases, section.target.as_deref()?);
            let fault = HelperFault::NotForSection {
                prefix: section.prefix,
            };
            Problem::Helper(helper, fault).fail_unless(is_added.ok_or_else(|| facts.table_gap()))
        }
        _ => None,
    }
}

/// `bpf_d_path_allowed` in kernel/trace/bpf_trace.c.
fn allows_d_path(facts: &KernelFacts<'_>, section: &Section) -> Result<bool, MissingEvidence> {
    match (section.hook(), section.target.as_deref()) {
        (Hook::Lsm | Hook::Iterator, _)
            if facts.releases.has(feature::D_PATH_IN_LSM) == Some(false) =>
        {
            Ok(false)
        }
        (Hook::Lsm, Some(hook)) => {
            facts.is_in_set(IdSet::SleepableLsmHooks, &attach::lsm_stub_of(hook))
        }
        (Hook::Fentry | Hook::Fexit | Hook::ModifyReturn | Hook::BtfTracepoint, Some(function)) => {
            facts.is_in_set(IdSet::DPathAllowed, function)
        }
        _ => Ok(true),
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
    match facts.permission(caller, helper) {
        Permission::Allowed(options) => diagnostic::worst(
            options
                .iter()
                .filter_map(|&option| check_option(facts, helper, option)),
        ),
        // Each kind of struct_ops adds helpers of its own.
        Permission::Denied if caller != Caller::OtherStructOps => Some(denied().fail()),
        Permission::Denied | Permission::Unknown => Some(denied().uncertain(facts.table_gap())),
    }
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
