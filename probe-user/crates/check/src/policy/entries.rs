//! The config's entries, and what they say before a program is checked: the values of its globals
//! and its attach targets, and which maps and programs are loaded.

use anyhow::{Context as _, Result, ensure};
use glob::Pattern;
use kcompat_btf::Type;
use kcompat_kernel::Kernel;
use kcompat_report::{Code, Finding};

use super::{scope::Rule, setting::Setting};
use crate::program::{Global, Object, Program};

#[derive(Debug, Default)]
pub struct Policy {
    /// The name and value of each read-only global. Of several for one name, the last counts.
    pub globals: Vec<Rule<(String, Setting)>>,
    /// What the application attaches programs to. Each must work on all of its targets.
    pub targets: Vec<Rule<Attach>>,
    pub left_out_maps: Vec<Rule<LeftOut>>,
    /// The reason why programs are not checked.
    pub skips: Vec<Rule<String>>,
    /// Choices of which one must work. A choice is the names of the programs that make it up.
    pub alternatives: Vec<Rule<Vec<Vec<String>>>>,
    pub accepted: Vec<Rule<Accept>>,
    /// Whether each result lists the program's relocations.
    pub lists_relocations: bool,
}

/// What a `[[target]]` says of its programs.
#[derive(Debug)]
pub enum Attach {
    To(Vec<String>),
    /// They are loaded and never attached, as the targets of tail calls are.
    Never,
}

/// What all entries together say of one program on one kernel.
pub(crate) struct Attachment<'a> {
    /// Distinct, in the config's order.
    pub targets: Vec<&'a str>,
    pub is_attached: bool,
}

/// Maps that the application does not create.
#[derive(Debug)]
pub struct LeftOut {
    pub maps: Vec<Pattern>,
    pub reason: String,
}

/// Findings that do not count.
#[derive(Debug)]
pub struct Accept {
    pub code: Code,
    /// Globs of [`Finding::subject`]. An empty list stands for all.
    pub subjects: Vec<Pattern>,
    pub reason: String,
}

impl Accept {
    pub(super) fn matches(&self, finding: &Finding) -> bool {
        let is_named = |subject| (self.subjects.iter()).any(|glob| matches_subject(glob, subject));
        finding.code == self.code
            && (self.subjects.is_empty() || finding.subject.as_deref().is_some_and(is_named))
    }
}

/// A subject such as `pt_regs.regs[1]` also matches literally, though it has the syntax of a glob.
pub(super) fn matches_subject(glob: &Pattern, subject: &str) -> bool {
    glob.as_str() == subject || glob.matches(subject)
}

impl Policy {
    /// Returns the bytes that the config gives `global`.
    pub(crate) fn value_of(&self, object: &Object, global: &Global) -> Option<Vec<u8>> {
        let rule = (self.globals.iter())
            .rfind(|rule| rule.value.0 == global.name && rule.covers_object(&object.name))?;
        let (_, setting) = &rule.value;
        setting
            .encode(global.bytes.len(), object.is_big_endian)
            .ok()
    }

    pub(crate) fn attachment_of(
        &self,
        kernel: &Kernel,
        object: &str,
        program: &str,
    ) -> Attachment<'_> {
        let rules = (self.targets.iter())
            .filter(|rule| rule.covers(object, program) && rule.covers_kernel(kernel));
        Attachment::of(rules.map(|rule| &rule.value))
    }

    /// Returns the config's reason if the map is not created on `kernel`.
    pub(crate) fn why_left_out(&self, kernel: &Kernel, object: &str, map: &str) -> Option<String> {
        let rule = self.left_out_maps.iter().find(|rule| {
            rule.value.maps.iter().any(|glob| glob.matches(map))
                && rule.covers_object(object)
                && rule.covers_kernel(kernel)
        })?;
        Some(rule.value.reason.clone())
    }

    /// Whether `program` is loaded when its object is: by default, or because the config gives it a
    /// target or makes it an alternative.
    pub(crate) fn loads_with_object(
        &self,
        kernel: &Kernel,
        object: &Object,
        program: &Program,
    ) -> bool {
        let (path, name) = (&object.name, &program.name);
        let has_target = |rule: &Rule<_>| rule.covers(path, name) && rule.covers_kernel(kernel);
        !self.skips_program(kernel, path, name)
            && ((object.loader.rules().loads_by_default)(&program.section)
                || self.targets.iter().any(has_target)
                || self.is_alternative(path, name))
    }

    pub(crate) fn is_alternative(&self, object: &str, program: &str) -> bool {
        self.alternatives.iter().any(|rule| {
            rule.covers_object(object) && rule.value.iter().flatten().any(|name| name == program)
        })
    }

    /// Whether a `[[skip]]` sets the program aside on `kernel`.
    pub fn skips_program(&self, kernel: &Kernel, object: &str, program: &str) -> bool {
        (self.skips.iter()).any(|rule| rule.covers(object, program) && rule.covers_kernel(kernel))
    }

    pub(crate) fn has_alternatives(&self, object: &str) -> bool {
        self.alternatives
            .iter()
            .any(|rule| rule.covers_object(object))
    }

    /// Returns an error if the config gives a global of `objects` a value that it cannot hold.
    pub fn ensure_values_fit(&self, objects: &[Object]) -> Result<()> {
        for rule in &self.globals {
            let (name, setting) = &rule.value;
            for object in objects
                .iter()
                .filter(|object| rule.covers_object(&object.name))
            {
                let place = || format!("{}: {name} in {}", rule.place, object.name);
                for global in object.globals.iter().filter(|global| global.name == *name) {
                    ensure!(
                        !(matches!(setting, Setting::Text(_)) && is_numeric(object, name)),
                        "{} takes a number, and not text",
                        place()
                    );
                    (setting.encode(global.bytes.len(), object.is_big_endian))
                        .with_context(place)?;
                }
            }
        }
        Ok(())
    }
}

impl<'a> Attachment<'a> {
    fn of(entries: impl Iterator<Item = &'a Attach>) -> Self {
        let (mut targets, mut is_attached) = (Vec::new(), true);
        for entry in entries {
            let Attach::To(names) = entry else {
                is_attached = false;
                continue;
            };
            for name in names {
                if !targets.contains(&name.as_str()) {
                    targets.push(name);
                }
            }
        }
        Self {
            targets,
            is_attached,
        }
    }
}

fn is_numeric(object: &Object, global: &str) -> bool {
    let declared = (object.btf.as_ref()).and_then(|btf| {
        btf.get_shallow(btf.resolve(btf.variable(global)?).ok()?)
            .ok()
    });
    matches!(declared, Some(Type::Int { .. } | Type::Enum { .. }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_gets_each_target_once() {
        let to = |names: &[&str]| Attach::To(names.iter().map(|&name| name.into()).collect());
        let entries = [
            to(&["vfs_read"]),
            to(&["vfs_write", "vfs_read"]),
            Attach::Never,
        ];
        let attachment = Attachment::of(entries[..2].iter());
        assert_eq!(attachment.targets, ["vfs_read", "vfs_write"]);
        assert!(attachment.is_attached);
        assert!(!Attachment::of(entries.iter()).is_attached);
    }
}
