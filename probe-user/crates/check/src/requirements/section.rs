//! Whether the kernel has the program type and the attach type that a section names.

use kcompat_releases::{
    feature::{self, Feature},
    uapi::{AttachType, Enumerator, ProgramType},
};
use kcompat_report::Verdict;

use crate::{
    diagnostic::{Diagnostic, FeatureUser, Problem, SectionFault},
    kernel::KernelFacts,
    load::ProgramLoad,
    loader::{Construct, Loader},
    program::section::{Hook, Section},
};

pub fn check_section(load: &ProgramLoad<'_>) -> Vec<Diagnostic> {
    let (facts, section) = (load.facts, &load.section);
    let Some(definition) = section.definition else {
        let unknown = Problem::Section(SectionFault::Unknown(section.name.clone())).unknown();
        return vec![unknown.accepted_by(loaders_that_know(&section.name))];
    };
    let (program_type, attach_type) = (definition.program_type, definition.required_attach_type());
    let missing_type = facts
        .require_enumerator(Enumerator::ProgramType(program_type), || {
            Problem::Section(SectionFault::ProgramTypeMissing(program_type)).fail()
        })
        .or_else(|| check_attach_type(facts, section, attach_type?));
    if let Some(missing_type) = missing_type {
        return vec![missing_type];
    }

    let options = [
        program_type.config_option(),
        attach_type.and_then(AttachType::config_option),
    ];
    let mut found: Vec<_> = (options.into_iter().flatten())
        .filter_map(|option| facts.require_option(option))
        .collect();
    if let Some(feature) = required_feature(facts, section) {
        found.extend(facts.require_feature(feature, FeatureUser::Section));
    }
    if section.is_legacy {
        let (name, prefix) = (section.name.clone(), section.prefix);
        let warning = Problem::Section(SectionFault::Legacy { name, prefix }).warn();
        found.push(warning.accepted_by(loaders_that_know(&section.name)));
    }
    found
}

fn loaders_that_know(name: &str) -> Vec<Loader> {
    Loader::such_that(|rules| {
        let section = (rules.section)(name);
        section.definition.is_some()
            && !section.is_legacy
            && !(rules.refuses)(&Construct::Section(name.into()))
    })
}

fn check_attach_type(
    facts: &KernelFacts<'_>,
    section: &Section,
    attach_type: AttachType,
) -> Option<Diagnostic> {
    // The kernel validates the attach type at load time only for some program types.
    let still_loads = match section.program_type()? {
        ProgramType::SchedCls | ProgramType::SkReuseport | ProgramType::SkSkb => true,
        ProgramType::Kprobe => section.target.is_none(),
        _ => false,
    };
    facts.require_enumerator(Enumerator::AttachType(attach_type), || {
        let fault = SectionFault::AttachTypeMissing {
            attach_type,
            prefix: section.prefix,
            still_loads,
        };
        Problem::Section(fault).with_verdict(if still_loads {
            Verdict::Warn
        } else {
            Verdict::Fail
        })
    })
}

fn required_feature(facts: &KernelFacts<'_>, section: &Section) -> Option<Feature> {
    if section.has_fragments() {
        return Some(feature::XDP_FRAGMENTS);
    }
    section.is_sleepable().then(|| match section.hook() {
        Hook::Uprobe => feature::SLEEPABLE_UPROBES,
        Hook::Iterator => feature::SLEEPABLE_ITERATORS,
        Hook::StructOps => feature::SLEEPABLE_STRUCT_OPS,
        Hook::BtfTracepoint
            if facts.releases.has(feature::CHECKED_SLEEPABLE_HOOKS) == Some(false) =>
        {
            feature::SLEEPABLE
        }
        Hook::Tracepoint | Hook::RawTracepoint | Hook::BtfTracepoint => {
            feature::SLEEPABLE_TRACEPOINTS
        }
        _ => feature::SLEEPABLE,
    })
}
