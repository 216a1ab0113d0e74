//! Parses `helpers.txt`, which `cargo xtask helpers` derives from the kernel's `*_func_proto`
//! functions. The file's header describes its format.

use std::{collections::HashMap, sync::LazyLock};

use crate::{
    config::{self, ConfigOption},
    release::Release,
    uapi::{AttachType, Helper, ProgramType},
};

const TEXT: &str = include_str!("helpers.txt");
/// How deep fallbacks are followed.
const MAX_DEPTH: usize = 8;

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

pub(super) static TABLE: LazyLock<Table> = LazyLock::new(|| {
    Table::parse().unwrap_or_else(|word| panic!("helpers.txt has the unknown word {word}"))
});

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
    /// Returns the key of the caller's line.
    fn key(self) -> &'static str {
        match self {
            Self::Program(program_type, _) => program_type.name(),
            Self::TcpCongestionOps => "tcp_congestion_ops",
            Self::OtherStructOps => "bpf_base_func_proto",
        }
    }
}

pub(super) struct Table {
    pub gpl_only: Vec<Helper>,
    /// In ascending order.
    pub series: Vec<Series>,
}

/// The switches of one release, by their keys.
pub(super) struct Series {
    pub release: Release,
    switches: HashMap<&'static str, Switch>,
}

/// One line: the cases of a `*_func_proto` function, and the functions that it falls back on.
#[derive(Default)]
struct Switch {
    cases: Vec<Case>,
    fallbacks: Vec<&'static str>,
}

struct Case {
    helper: Helper,
    is_refused: bool,
    options: Vec<ConfigOption>,
    /// Empty if the case is for every attach type.
    attach_types: Vec<AttachType>,
}

/// The error is the word that cannot be parsed.
type Parsed<T> = Result<T, &'static str>;

/// Returns the words of the line `key` in the part before the first series.
fn header_words(key: &str) -> impl Iterator<Item = &'static str> {
    let line = lines(TEXT).find(|&(name, _)| name == key);
    line.map_or("", |(_, words)| words).split_ascii_whitespace()
}

fn lines(text: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    text.lines().filter_map(|line| line.split_once(" = "))
}

fn parse<T: std::str::FromStr>(word: &'static str) -> Parsed<T> {
    word.parse().map_err(|_| word)
}

impl Table {
    fn parse() -> Parsed<Self> {
        let series = TEXT.split("\n[").skip(1).map(Series::parse);
        Ok(Self {
            gpl_only: header_words("gpl").map(parse).collect::<Parsed<_>>()?,
            series: series.collect::<Parsed<_>>()?,
        })
    }
}

impl Series {
    fn parse(text: &'static str) -> Parsed<Self> {
        let (heading, body) = text.split_once(']').ok_or(text)?;
        let (major, minor) = heading.split_once('.').ok_or(heading)?;
        let switches = lines(body).map(|(key, words)| Ok((key, Switch::parse(words)?)));
        Ok(Self {
            release: Release(parse(major)?, parse(minor)?),
            switches: switches.collect::<Parsed<_>>()?,
        })
    }

    /// Whether the release has both the caller's program type and the helper.
    pub fn knows(&self, caller: Caller, helper: Helper) -> bool {
        let mut cases = self.switches.values().flat_map(|switch| &switch.cases);
        self.switches.contains_key(caller.key())
            && cases.any(|case| case.helper == helper && !case.is_refused)
    }

    /// Returns the options that the helper needs, or `None` if the caller may not call it.
    pub fn allows(&self, caller: Caller, helper: Helper) -> Option<&[ConfigOption]> {
        let attach_type = match caller {
            Caller::Program(_, attach_type) => attach_type,
            Caller::TcpCongestionOps | Caller::OtherStructOps => None,
        };
        self.follow(caller.key(), attach_type, helper, 0)
    }

    fn follow(
        &self,
        key: &str,
        attach_type: Option<AttachType>,
        helper: Helper,
        depth: usize,
    ) -> Option<&[ConfigOption]> {
        let switch = self.switches.get(key).filter(|_| depth <= MAX_DEPTH)?;
        let Some(case) = switch.cases.iter().find(|case| case.helper == helper) else {
            let mut fallbacks = switch.fallbacks.iter();
            return fallbacks.find_map(|next| self.follow(next, attach_type, helper, depth + 1));
        };
        let applies = case.attach_types.is_empty()
            || attach_type.is_none_or(|attach_type| case.attach_types.contains(&attach_type));
        (applies && !case.is_refused).then_some(&case.options)
    }
}

impl Switch {
    fn parse(words: &'static str) -> Parsed<Self> {
        let mut switch = Self::default();
        for word in words.split_ascii_whitespace() {
            if word.ends_with("_func_proto") {
                switch.fallbacks.push(word);
            } else {
                switch.cases.push(Case::parse(word)?);
            }
        }
        Ok(switch)
    }
}

impl Case {
    fn parse(word: &'static str) -> Parsed<Self> {
        let (start, attach_types) = word.split_once('@').unwrap_or((word, ""));
        let (name, options) = start.split_once('?').unwrap_or((start, ""));
        let option = |name| {
            let known = OPTIONS.into_iter().find(|option| option.name == name);
            known.ok_or(name)
        };
        let attach_types = attach_types.split_terminator(',').map(parse);
        let options = options.split_terminator('?').map(option);
        Ok(Self {
            helper: parse(name.trim_start_matches('!'))?,
            is_refused: name.starts_with('!'),
            options: options.collect::<Parsed<_>>()?,
            attach_types: attach_types.collect::<Parsed<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray as _;

    use super::*;
    use crate::uapi::MapType;

    #[test]
    fn the_enums_have_the_names_and_numbers_of_the_kernel() {
        let helpers: Vec<_> = Helper::VARIANTS.iter().map(|id| id.name()).collect();
        assert_eq!(helpers, header_words("helpers").collect::<Vec<_>>());
        let map_types: Vec<_> = MapType::VARIANTS.iter().map(|id| id.name()).collect();
        assert_eq!(map_types, header_words("maps").collect::<Vec<_>>());
    }

    #[test]
    fn every_key_is_a_caller_or_a_fallback_and_every_fallback_has_a_line() {
        assert!(TABLE.series.len() > 1 && TABLE.series.is_sorted_by_key(|series| series.release));
        for Series { switches, .. } in &TABLE.series {
            for (key, switch) in switches {
                let is_known = key.parse::<ProgramType>().is_ok()
                    || *key == Caller::TcpCongestionOps.key()
                    || key.ends_with("_func_proto");
                assert!(is_known, "{key}");
                for fallback in &switch.fallbacks {
                    assert!(switches.contains_key(fallback), "{fallback}");
                }
            }
        }
    }
}
