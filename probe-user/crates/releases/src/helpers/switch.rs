//! Follows the kernel's `*_func_proto` switches, as `tables/switches.txt` has them.

use crate::{
    config::{self, ConfigOption},
    release::Release,
    table::{IDS, SWITCHES},
    uapi::{AttachType, Helper, ProgramType},
};

const OPTIONS: [ConfigOption; 9] = [
    config::ARCH_HAS_NON_OVERLAPPING_ADDRESS_SPACE,
    config::BPF_KPROBE_OVERRIDE,
    config::CGROUPS,
    config::CGROUP_NET_CLASSID,
    config::INET,
    config::NET,
    config::SOCK_CGROUP_DATA,
    config::SYN_COOKIES,
    config::XFRM,
];

/// What the kernel chooses a program's set of helpers by.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Caller {
    Program(ProgramType, Option<AttachType>),
    /// A member of `tcp_congestion_ops`.
    TcpCongestionOps,
    /// A member of another struct_ops. Every subsystem allows at least the base set.
    OtherStructOps,
}

impl Caller {
    fn key(self) -> &'static str {
        match self {
            Self::Program(program_type, _) => program_type.name(),
            Self::TcpCongestionOps => "tcp_congestion_ops",
            Self::OtherStructOps => "bpf_base",
        }
    }

    /// Whether the caller meets a condition that is written `@A,B` or `@!A,B`, less the `@`.
    fn meets(self, condition: &str) -> bool {
        let Self::Program(_, Some(attach_type)) = self else {
            return true;
        };
        let mut names = condition.trim_start_matches('!').split(',');
        names.any(|name| name == attach_type.name()) != condition.starts_with('!')
    }
}

/// The case of a switch that gives a helper to a caller.
#[derive(Clone, Copy)]
pub(super) struct Case(&'static str);

impl Case {
    fn words(self, mark: char) -> impl Iterator<Item = &'static str> {
        (self.0.split(' ')).filter_map(move |word| word.strip_prefix(mark))
    }

    /// Returns the options that the case is compiled under.
    pub fn options(self) -> Vec<ConfigOption> {
        let option = |name| OPTIONS.into_iter().find(|option| option.name == name);
        self.words('?').filter_map(option).collect()
    }

    /// Returns the keys of the prototypes that the case chooses from.
    pub fn prototypes(self) -> impl Iterator<Item = &'static str> {
        (self.0.split_ascii_whitespace()).filter(|word| !word.starts_with(['?', '@']))
    }
}

/// Whether `series` has both the caller's program type and the helper.
pub(super) fn knows(series: Release, caller: Caller, helper: Helper) -> bool {
    let id = IDS.get(series, &format!("helper.{}", helper.name()));
    id.is_some() && SWITCHES.get(series, caller.key()).is_some()
}

/// Returns the case that gives `helper` to `caller`; `None` if the caller may not call it.
pub(super) fn find(series: Release, caller: Caller, helper: Helper) -> Option<Case> {
    follow(series, caller.key(), caller, helper)
}

fn follow(series: Release, switch: &str, caller: Caller, helper: Helper) -> Option<Case> {
    for step in SWITCHES.get(series, switch)?.split(' ') {
        let (next, condition) = step.split_once('@').unzip();
        if step == "*" {
            if let Some(case) = SWITCHES.get(series, &format!("{switch}.{}", helper.name())) {
                let case = Case(case);
                let applies = case.words('@').all(|condition| caller.meets(condition));
                return (applies && case.prototypes().next().is_some()).then_some(case);
            }
        } else if condition.is_none_or(|condition| caller.meets(condition))
            && let Some(case) = follow(series, next.unwrap_or(step), caller, helper)
        {
            return Some(case);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::PROTOTYPES;

    #[test]
    fn every_case_names_a_helper_known_options_and_known_prototypes() {
        let prototypes: Vec<_> = PROTOTYPES.values("").map(|(key, _)| key).collect();
        for (key, value) in SWITCHES.values("") {
            let Some((_, helper)) = key.split_once('.') else {
                continue;
            };
            let case = Case(value);
            assert!(helper.parse::<Helper>().is_ok(), "{key}");
            assert_eq!(case.options().len(), case.words('?').count(), "{value}");
            assert!(
                case.prototypes().all(|it| prototypes.contains(&it)),
                "{key}"
            );
        }
    }
}
