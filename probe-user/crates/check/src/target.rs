//! Which attach targets a program has, by its section, the config and its loader.

use kcompat_btf::Kind;
use kcompat_kernel::tracepoint::CALLBACK;
use kcompat_report::Verdict;

use crate::{
    diagnostic::{
        self, Diagnostic, FunctionFault, LoaderNote, Problem, SectionFault, TracepointFault,
    },
    kernel::KernelFacts,
    loader::{Construct, Loader},
    policy::Policy,
    program::{
        Object, Program,
        section::{Hook, Section},
    },
};

/// One attach target of a program.
pub struct Target {
    /// The program's section, with the target as the kernel is given it.
    pub section: Section,
    /// False if the config says that the program is only loaded.
    pub is_attached: bool,
    is_from_config: bool,
}

/// Returns the targets of `program`; at least one.
pub fn all(
    facts: &KernelFacts<'_>,
    object: &Object,
    program: &Program,
    policy: &Policy,
) -> Vec<Target> {
    let chosen = policy.attachment_of(facts.kernel, &object.name, &program.name);
    let target = |name: Option<&str>, is_from_config| {
        let mut section = program.section.clone();
        section.target = name.map(|name| complete(facts, object.loader, section.hook(), name));
        Target {
            section,
            is_attached: chosen.is_attached,
            is_from_config,
        }
    };
    match &chosen.targets[..] {
        _ if !chosen.is_attached && !program.section.is_bound_at_load() => vec![target(None, true)],
        [] => vec![target(own_target(object.loader, &program.section), false)],
        names => names.iter().map(|name| target(Some(name), true)).collect(),
    }
}

/// Returns the target in a section's name. Where the loader does not read it, a further slash starts
/// a label, as in `kprobe/vfs_read/old`.
fn own_target(loader: Loader, section: &Section) -> Option<&str> {
    let target = section.target.as_deref()?;
    let slashes = match section.hook() {
        _ if loader.rules().attaches_by_section => return Some(target),
        Hook::Kprobe | Hook::Kretprobe | Hook::RawTracepoint => 0,
        Hook::Tracepoint => 1,
        _ => return Some(target),
    };
    let label = target.match_indices('/').nth(slashes);
    Some(label.map_or(target, |(at, _)| &target[..at]))
}

/// Adds to `name` what the loader or the application would.
fn complete(facts: &KernelFacts<'_>, loader: Loader, hook: Hook, name: &str) -> String {
    let rules = loader.rules();
    let completed = match hook {
        Hook::Kprobe | Hook::Kretprobe if rules.retries_syscall_prefix => {
            syscall_wrapper(facts, name)
        }
        Hook::Tracepoint if !rules.attaches_by_section && !name.contains(['/', ':']) => {
            let system = (facts.kernel.events()).and_then(|events| events.groups_of(name).next());
            system.map(|system| format!("{system}/{name}"))
        }
        _ => None,
    };
    completed.unwrap_or_else(|| name.to_owned())
}

/// Returns `__x64_sys_read` or the like for `sys_read`, if the kernel has only the former.
fn syscall_wrapper(facts: &KernelFacts<'_>, name: &str) -> Option<String> {
    let call = name.strip_prefix("sys_")?;
    let wrapper = facts.syscall_wrapper_prefix().ok()?? + call;
    (!facts.kernel.has_function(name) && facts.kernel.has_function(&wrapper)).then_some(wrapper)
}

impl Target {
    /// Returns the problems of the target with `loader`, given those that the kernel has `found`.
    pub fn revise(
        &self,
        facts: &KernelFacts<'_>,
        loader: Loader,
        found: Vec<Diagnostic>,
    ) -> Vec<Diagnostic> {
        let refusal = diagnostic::refusal(loader, &self.constructs(facts));
        let revised = found
            .into_iter()
            .map(|each| self.weigh(facts, loader, each));
        (refusal
            .into_iter()
            .chain(self.check_empty_name(loader))
            .chain(revised))
        .collect()
    }

    fn constructs(&self, facts: &KernelFacts<'_>) -> Vec<Construct> {
        let Some(target) = self.section.target.clone() else {
            return Vec::new();
        };
        let (kind, name) = match self.section.hook() {
            Hook::Kprobe | Hook::Kretprobe if target.contains(':') => {
                let is_in_section = !self.is_from_config;
                return vec![Construct::KprobeModulePrefix {
                    target,
                    is_in_section,
                }];
            }
            Hook::Fentry | Hook::Fexit | Hook::ModifyReturn if target.contains(':') => {
                return vec![Construct::BtfModulePrefix(target)];
            }
            Hook::Fentry | Hook::Fexit | Hook::ModifyReturn => (Kind::Function, target.clone()),
            Hook::BtfTracepoint => (Kind::Typedef, format!("{CALLBACK}{target}")),
            _ => return Vec::new(),
        };
        let found = facts.find(&name, |btf| {
            Some(btf.find(kind, &name).count()).filter(|&count| count > 0)
        });
        let Some((unit, count)) = found else {
            return Vec::new();
        };
        let in_module = unit
            .module
            .map(|_| Construct::ModuleBtfTarget(target.clone()));
        let ambiguous = (count > 1).then_some(Construct::AmbiguousBtfTarget(target));
        in_module.into_iter().chain(ambiguous).collect()
    }

    /// A loader that attaches by the section takes `kprobe` for no target, and refuses `kprobe/`.
    fn check_empty_name(&self, loader: Loader) -> Option<Diagnostic> {
        let section = &self.section;
        let is_kprobe = matches!(section.hook(), Hook::Kprobe | Hook::Kretprobe | Hook::Multi)
            && section.prefix.starts_with('k');
        let is_empty =
            !self.is_from_config && section.target.is_none() && section.name.ends_with('/');
        (is_kprobe && is_empty && loader.rules().attaches_by_section)
            .then(|| Problem::Section(SectionFault::MalformedTarget(section.name.clone())).fail())
    }

    /// Where the application chooses the target, a section's name that means nothing to the kernel
    /// may be a mere label.
    fn weigh(&self, facts: &KernelFacts<'_>, loader: Loader, found: Diagnostic) -> Diagnostic {
        let (section, target) = (
            &self.section,
            self.section.target.as_deref().unwrap_or_default(),
        );
        let is_absent = match found.problem {
            Problem::Function(_, FunctionFault::Missing { .. } | FunctionFault::NoMatch) => true,
            Problem::Tracepoint(_, TracepointFault::Missing) => !target.contains('/'),
            _ => false,
        };
        if !is_absent || section.is_bound_at_load() || section.hook() == Hook::Ksyscall {
            return found;
        }
        let is_kprobe = matches!(section.hook(), Hook::Kprobe | Hook::Kretprobe);
        if is_kprobe && syscall_wrapper(facts, target).is_some() {
            found.accepted_by(Loader::such_that(|rules| rules.retries_syscall_prefix))
        } else if self.is_from_config || loader.rules().attaches_by_section {
            found
        } else {
            Diagnostic {
                verdict: found.verdict.min(Verdict::Unknown),
                ..found.with_loader_note(LoaderNote::TargetAssumed(loader))
            }
        }
    }
}
