//! The hook catalogue, and which hooks and offsets a kernel gets.
//!
//! `check --builtin` reports a [`Plan`] and `trace` loads it, so the two cannot disagree.

mod feature;
mod function;
mod obstacle;
mod uverbs;

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::{feature::Feature, obstacle::Obstacle};
use crate::{
    btf::Bytes,
    kernel::{Kernel, Unit},
    layout::{self, Member},
};

/// A path by which counters are read.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    /// Flow counters, through `ibv_read_counters`.
    Uverbs,
}

impl Probe {
    pub const ALL: [Self; 1] = [Self::Uverbs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Uverbs => "uverbs",
        }
    }
}

/// How a program is attached.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HookKind {
    Kprobe,
    Fexit,
    RawTracepoint,
}

/// One program, and where it is attached.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Hook {
    pub probe: Probe,
    pub kind: HookKind,
    /// The function or the tracepoint.
    pub target: String,
    /// The module that has the function; null for vmlinux.
    pub module: Option<String>,
    /// The program's name in the eBPF object.
    #[serde(skip)]
    pub program: &'static str,
}

impl Hook {
    /// The target as a kprobe names it. With its module, another module's namesake is no obstacle.
    pub fn qualified_target(&self) -> String {
        match &self.module {
            Some(module) => format!("{module}:{}", self.target),
            None => self.target.clone(),
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            HookKind::Kprobe => "kprobe",
            HookKind::Fexit => "fexit",
            HookKind::RawTracepoint => "raw_tracepoint",
        };
        write!(f, "{kind} {}", self.qualified_target())
    }
}

/// An offset that the program is given.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Offset {
    /// The member, such as `file.private_data`.
    pub path: &'static str,
    /// In bytes.
    pub offset: Bytes,
    /// The read-only global that takes it.
    #[serde(skip)]
    pub global: &'static str,
}

/// What the user has ruled out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Plan as for a kernel that has no fexit.
    pub no_fexit: bool,
}

/// What one probe does on one kernel, and what stands in its way.
#[derive(Clone, Debug)]
pub struct Plan {
    pub probe: Probe,
    /// In the order in which to attach them.
    pub hooks: Vec<Hook>,
    pub offsets: Vec<Offset>,
    pub obstacles: Vec<Obstacle>,
}

impl Plan {
    pub fn new(kernel: &Kernel, probe: Probe, options: Options) -> Self {
        let mut plan = Self {
            probe,
            hooks: Vec::new(),
            offsets: Vec::new(),
            obstacles: Vec::new(),
        };
        match probe {
            Probe::Uverbs => uverbs::plan(&mut plan, kernel, options),
        }
        plan
    }

    fn note(&mut self, obstacle: Obstacle) {
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
    }

    fn hook(&mut self, program: &'static str, kind: HookKind, target: &str, module: Option<&str>) {
        let (target, module) = (target.to_owned(), module.map(str::to_owned));
        self.hooks.push(Hook {
            probe: self.probe,
            kind,
            target,
            module,
            program,
        });
    }
}

/// A member that the program reads, and what it takes it to be.
#[derive(Clone, Copy)]
struct Wanted {
    global: &'static str,
    path: &'static str,
    /// As [`layout::Shape::kind`] words it.
    kind: &'static str,
    size: Bytes,
}

impl Wanted {
    /// Its offset in the first of `units` that has it.
    fn resolve(self, units: &[Unit<'_>]) -> Result<Offset, Obstacle> {
        let path = self.path;
        let found = units
            .iter()
            .find_map(|&unit| layout::locate(unit, path).transpose());
        let member: Member = found
            .ok_or(Obstacle::FieldMissing { path })?
            .map_err(|error| Obstacle::FieldUnreadable {
                path,
                why: format!("{error:#}"),
            })?;
        let fits = member.shape.kind() == self.kind && member.size() == self.size.into();
        match member.offset.whole_bytes().filter(|_| fits) {
            Some(offset) => Ok(Offset {
                path,
                offset,
                global: self.global,
            }),
            None => Err(Obstacle::FieldChanged {
                path,
                found: member.spelling.declare(""),
            }),
        }
    }
}
