//! Whether a program may call a helper.

use crate::object::target::Unless as _;
use kcompat_releases::{
    helpers::{self, Caller, Permission},
    hooks, options, releases,
    uapi::Uapi,
};
use kcompat_report::{Code, Finding};

use super::{Attempt, Target, target::Doubt};
use crate::program::section::Hook;

/// `license_is_gpl_compatible` in include/linux/license.h.
const GPL: [&str; 6] = [
    "GPL",
    "GPL v2",
    "GPL and additional rights",
    "Dual BSD/GPL",
    "Dual MIT/GPL",
    "Dual MPL/GPL",
];

pub(super) fn if_called(attempt: &Attempt<'_>, number: i32) -> Option<Finding> {
    let (target, object) = (attempt.load.target, attempt.load.object);
    let missing = |name: &str| {
        let help = "test for it with bpf_core_enum_value_exists(enum bpf_func_id, ...) first";
        Finding::fail(
            Code::HelperMissing,
            format!("the kernel has no helper {name}"),
            help,
        )
    };
    let Some(mut name) = helpers::name(number).filter(|_| number != 0) else {
        return Some(missing(&format!("number {number}")));
    };
    // libbpf falls back on the helpers that these two pairs replaced.
    let falls_back = || match target.has(Uapi::Helper, "probe_read_kernel") {
        Some(has) => !has,
        // Tracing programs may call whichever the kernel has.
        None => attempt.section.is_tracing(),
    };
    if !object.is_rust && name.starts_with("probe_read_") && falls_back() {
        name = if name.ends_with("_str") {
            "probe_read_str"
        } else {
            "probe_read"
        };
    }
    if let Some(finding) =
        target.require_name(Uapi::Helper, name, || missing(&format!("bpf_{name}")))
    {
        return Some(finding);
    }
    let barred = |why: &str, help: &str| {
        Finding::fail(Code::HelperBarred, format!("bpf_{name} is {why}"), help)
    };
    if !GPL.contains(&object.license.as_str()) && helpers::needs_gpl(name) {
        return Some(barred(
            "only for programs under a GPL-compatible licence",
            "state such a licence in the section `license`",
        ));
    }
    if let Some(why) = special_case(attempt, name) {
        return Some(barred(why, "use another kind of program"));
    }
    // The verifier looks their results' types up in the kernel's own BTF.
    if (name == "get_current_task_btf" || name.starts_with("skc_to_"))
        && let Some(finding) = target.require_own_btf()
    {
        return Some(finding.note(format!("bpf_{name} needs the kernel's own BTF")));
    }
    if name == "override_return"
        && let Some(finding) = injection_refusal(attempt)
    {
        return Some(finding);
    }
    if name == "d_path"
        && let may = may_ask_for_paths(attempt)
        && may != Some(true)
    {
        let failure = barred(
            "not for programs on this hook",
            "hook security_file_open, or another that may ask for a path",
        );
        return Some(failure.unless(may.is_none().then(Target::table_doubt)));
    }
    let ability = match name {
        "get_attach_cookie" => Some(releases::TRACEPOINT_COOKIES),
        "get_func_arg" | "get_func_arg_cnt" => Some(releases::TRACEPOINT_ARGUMENTS),
        _ => None,
    };
    if let Some(ability) = ability.filter(|_| attempt.section.hook() == Hook::BtfTracepoint) {
        return target.require(ability, Code::HelperBarred, "do without it on this kernel");
    }
    let caller = caller(attempt)?;
    let not_for_it = || {
        let why = format!("not for {} programs", attempt.section.prefix);
        barred(
            &why,
            "do without it, or use a kind of program that may call it",
        )
    };
    match target.permission(caller, name) {
        Permission::Allowed(options) => (options.iter())
            .filter_map(|option| left_out(target, name, option))
            .max_by_key(|finding| finding.verdict),
        Permission::Barred
            if attempt.section.hook() != Hook::StructOps || caller.program_type == TCP =>
        {
            Some(not_for_it())
        }
        // Each iterator and each kind of struct_ops adds helpers of its own.
        Permission::Barred | Permission::Unknown => Some(undecided(not_for_it())),
    }
    .map(|finding| {
        if is_added_by_iterators(attempt, name) {
            undecided(finding)
        } else {
            finding
        }
    })
}

/// What follows from a helper's being built only with `option`.
fn left_out(target: &Target<'_>, helper: &str, option: &'static str) -> Option<Finding> {
    let applies = match option {
        "ARCH_HAS_NON_OVERLAPPING_ADDRESS_SPACE" => {
            target.level.has(releases::SEPARATE_ADDRESS_SPACES)
        }
        _ => Some(true),
    };
    let undecided = |doubt: Doubt, code| {
        let message = format!("bpf_{helper} may be left out, as it needs CONFIG_{option}");
        Some(doubt.finding(code, message))
    };
    match (
        applies,
        target.kernel.has_option(options::of_helper(option)),
    ) {
        (Some(false), _) | (_, Some(true)) => None,
        (_, None) => undecided(Doubt::no_config(), Code::ConfigUnknown),
        (None, _) => undecided(Target::level_doubt(), Code::HelperBarred),
        (Some(true), Some(false)) => Some(Finding::fail(
            Code::HelperBarred,
            format!("bpf_{helper} is left out, as the kernel is built without CONFIG_{option}"),
            "do without it on this kernel",
        )),
    }
}

const TCP: &str = "tcp_congestion_ops";

fn is_added_by_iterators(attempt: &Attempt<'_>, name: &str) -> bool {
    attempt.section.hook() == Hook::Iterator && name.ends_with("etsockopt")
}

fn undecided(finding: Finding) -> Finding {
    Target::table_doubt().soften(finding)
}

/// `bpf_d_path_allowed` in kernel/trace/bpf_trace.c; `None` if that is not known.
fn may_ask_for_paths(attempt: &Attempt<'_>) -> Option<bool> {
    let (section, level) = (&attempt.section, attempt.load.target.level);
    match (section.hook(), section.target.as_deref()) {
        (Hook::Lsm, _) if level.has(releases::PATHS_IN_SECURITY_HOOKS) == Some(false) => {
            Some(false)
        }
        (Hook::Lsm, Some(hook)) => hooks::may_sleep(level, hook),
        (Hook::Fentry | Hook::Fexit | Hook::ModifyReturn | Hook::BtfTracepoint, Some(function)) => {
            Some(hooks::is_in(hooks::MAY_ASK_FOR_PATHS, function))
        }
        _ => Some(true),
    }
}

/// `None` if it takes the helpers of a program that is chosen at run time.
fn caller(attempt: &Attempt<'_>) -> Option<Caller> {
    let kind = attempt.section.kind?;
    let program_type = match kind.program_type {
        "EXT" => return None,
        "STRUCT_OPS" => {
            let mut owners = attempt.load.object.struct_ops.iter();
            let is_tcp = owners.any(|one| {
                one.kind == TCP
                    && one
                        .members
                        .iter()
                        .any(|(_, set)| *set == Some(attempt.program.function))
            });
            // Every subsystem allows at least the base set.
            if is_tcp { TCP } else { "bpf_base_func_proto" }
        }
        other => other,
    };
    Some(Caller {
        program_type,
        attach_type: kind.attach_type(),
    })
}

fn injection_refusal(attempt: &Attempt<'_>) -> Option<Finding> {
    let function = attempt
        .section
        .target
        .as_deref()
        .filter(|_| attempt.section.hook() == Hook::Kprobe)?;
    let allows = attempt.load.target.allows_injection(function);
    let failure = Finding::fail(
        Code::HelperBarred,
        "bpf_override_return is only for functions that allow error injection",
        "use another kind of program",
    );
    (allows != Ok(true)).then(|| failure.unless(allows.err()))
}

/// The conditions in the kernel's switches and in `check_helper_call` that the table does not have.
fn special_case(attempt: &Attempt<'_>, name: &str) -> Option<&'static str> {
    let section = &attempt.section;
    let has_trampoline = matches!(
        section.hook(),
        Hook::Fentry | Hook::Fexit | Hook::ModifyReturn | Hook::Lsm
    );
    let is_typed = matches!(section.program_type(), "TRACING" | "LSM");
    match name {
        "copy_from_user" | "copy_from_user_task" | "ima_inode_hash" | "ima_file_hash"
            if !section.is_sleepable() && !matches!(section.program_type(), "EXT" | "") =>
        {
            Some("only for sleepable programs")
        }
        "spin_lock" if section.is_tracing() => Some("not for tracing programs"),
        "get_func_ip" if is_typed && (!has_trampoline || section.hook() == Hook::Lsm) => {
            Some("only for programs on a function")
        }
        "get_func_arg" | "get_func_arg_cnt" | "get_attach_cookie"
            if section.hook() == Hook::Iterator =>
        {
            Some("not for iterators")
        }
        "get_func_ret"
            if matches!(
                section.hook(),
                Hook::Fentry | Hook::BtfTracepoint | Hook::Iterator
            ) =>
        {
            Some("only for programs that see a function return")
        }
        _ => None,
    }
}
