//! What the verifier demands of a program's own functions.

use kcompat_btf::Type;
use kcompat_releases::releases;
use kcompat_report::{Code, Finding};

use super::Attempt;
use crate::program::{Function, flow::Reachability, section::Hook};

/// A global function is verified by its prototype. See `btf_prepare_func_args` in kernel/bpf/btf.c.
fn prototype(attempt: &Attempt<'_>, function: &Function) -> Option<Finding> {
    let (btf, target) = (attempt.load.object.btf.as_ref()?, attempt.load.target);
    let Type::Prototype {
        returns,
        parameters,
        ..
    } = btf.get(btf.prototype(&function.name)?).ok()?
    else {
        return None;
    };
    // Which struct is a program's context depends on its type, so none of these is held against it.
    let may_be_context = |name: &str| {
        name.starts_with("bpf_")
            || name.ends_with("_md")
            || name.ends_with("pt_regs")
            || name.ends_with("_regs_struct")
            || name == "__sk_buff"
    };
    let is_plain_pointer = |&(_, ty): &(&str, _)| {
        btf.pointee(ty)
            .and_then(|to| btf.resolve(to).ok())
            .is_some_and(|to| !may_be_context(btf.name_of(to)))
    };
    let needs = [
        (
            btf.resolve(returns).ok()?.number() == 0,
            releases::VOID_GLOBALS,
        ),
        (
            parameters.iter().any(is_plain_pointer),
            releases::POINTERS_TO_GLOBALS,
        ),
    ];
    let help = format!("make {} static", function.name);
    let findings = needs
        .into_iter()
        .filter(|&(is_needed, _)| is_needed)
        .filter_map(|(_, ability)| target.require(ability, Code::FeatureMissing, &help));
    findings.max_by_key(|finding| finding.verdict)
}

pub(super) fn check(attempt: &Attempt<'_>, reach: &Reachability) -> Vec<Finding> {
    let object = attempt.load.object;
    let is_verified = |function: &&Function| {
        function.is_global
            && !function.is_program
            && reach
                .instructions
                .binary_search(&function.code.start)
                .is_ok()
    };
    let globals = object.functions.iter().filter(is_verified);
    let mut findings: Vec<_> = globals
        .filter_map(|function| {
            Some(prototype(attempt, function)?.at(object.location(function.code.start)))
        })
        .collect();
    // `check_return_code` in kernel/bpf/verifier.c.
    let own = &object.functions[attempt.program.function].code;
    let mut wrong = reach
        .return_values
        .iter()
        .filter(|&(at, value)| own.contains(at) && *value as i32 != 0);
    if let Some(&(at, value)) = wrong
        .next()
        .filter(|_| matches!(attempt.section.hook(), Hook::Fentry | Hook::Fexit))
    {
        let message = format!(
            "the program returns {}, and {} programs must return 0",
            value as i32, attempt.section.prefix
        );
        findings.push(
            Finding::fail(Code::ResultInvalid, message, "return 0 on every path")
                .at(object.location(at)),
        );
    }
    findings
}
