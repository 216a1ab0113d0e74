//! The config's entries, and what they say before a program is checked: the values of its globals
//! and its attach targets.

use anyhow::{Context as _, Result, ensure};
use glob::Pattern;
use kcompat_btf::Type;
use kcompat_kernel::Kernel;
use kcompat_report::{Code, Finding};

use super::{scope::Rule, setting::Setting};
use crate::program::{Global, Object};

#[derive(Debug, Default)]
pub struct Policy {
    /// The name and value of each read-only global. Of several for one name, the last counts.
    pub globals: Vec<Rule<(String, Setting)>>,
    /// The attach targets that a program's loader chooses. It must work on each.
    pub targets: Vec<Rule<String>>,
    /// The reason why programs are not checked.
    pub skips: Vec<Rule<String>>,
    /// Choices of which one must work. A choice is the names of the programs that make it up.
    pub alternatives: Vec<Rule<Vec<Vec<String>>>>,
    pub accepted: Vec<Rule<Accept>>,
    /// Whether each result lists the program's relocations.
    pub lists_relocations: bool,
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

    /// Returns the distinct attach targets that the config gives a program, in the config's order.
    pub(crate) fn targets_of(&self, object: &str, program: &str) -> Vec<&str> {
        let mut targets = Vec::new();
        for rule in &self.targets {
            if rule.covers(object, program) && !targets.contains(&rule.value.as_str()) {
                targets.push(&rule.value);
            }
        }
        targets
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
    fn a_program_gets_each_matching_target_once() {
        let target = |programs, name: &str| Rule {
            programs: vec![Pattern::new(programs).unwrap()],
            ..Rule::everywhere(String::new(), name.to_owned())
        };
        let policy = Policy {
            targets: vec![
                target("on_*", "vfs_read"),
                target("other", "vfs_open"),
                target("on_io", "vfs_write"),
                target("on_io", "vfs_read"),
            ],
            ..Policy::default()
        };
        assert_eq!(policy.targets_of("a.o", "on_io"), ["vfs_read", "vfs_write"]);
    }
}
