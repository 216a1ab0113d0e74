//! What the user asks to see.

use anyhow::Result;

use super::path::{self, Step};
use crate::btf::Kind;

/// A name, a glob or a member path, perhaps after a keyword: `struct file.f_op`.
#[derive(Clone, Debug)]
pub struct Query {
    /// As the user wrote it, less the keyword.
    pub text: String,
    /// The part that names the type.
    pub(super) root: String,
    pub(super) steps: Vec<Step>,
    kind: Option<Kind>,
    /// Whether it asks for tracepoints alone, as `tracepoint NAME` and `SYSTEM:NAME` do.
    is_tracepoint: bool,
    pub(super) system: Option<String>,
    /// `None` if the root is a plain name.
    pattern: Option<glob::Pattern>,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        let keyed = text.trim().split_once(' ').and_then(|(word, rest)| {
            Some((
                Kind::ALL.into_iter().find(|kind| kind.keyword() == word)?,
                rest,
            ))
        });
        let text = keyed.map_or(text, |(_, rest)| rest).trim();
        let system = text
            .split_once(':')
            .and_then(|(start, _)| start.rsplit(' ').next());
        let system = system.map(str::to_owned);
        let event = (text.strip_prefix("tracepoint ")).or_else(|| Some(text.split_once(':')?.1));
        let text = event.map_or(text, |event| {
            event.rsplit(':').next().unwrap_or(event).trim()
        });
        let (root, steps) = path::parse(text)?;
        Ok(Self {
            text: text.to_owned(),
            root: root.to_owned(),
            steps,
            is_tracepoint: event.is_some(),
            system,
            kind: keyed.map(|(kind, _)| kind),
            pattern: root
                .contains(['*', '?', '['])
                .then(|| path::pattern(root))
                .transpose()?,
        })
    }

    /// The type's name, unless it is a glob.
    pub(super) fn plain_root(&self) -> Option<&str> {
        self.pattern.is_none().then_some(&self.root)
    }

    pub(super) fn matches(&self, name: &str, kind: Kind) -> bool {
        self.allows(kind) && self.matches_name(name)
    }

    pub(super) fn allows(&self, kind: Kind) -> bool {
        !self.is_tracepoint
            && self.kind.is_none_or(|wanted| wanted == kind)
            && (self.steps.is_empty() || kind != Kind::Function)
    }

    pub(super) fn matches_tracepoint(&self, name: &str) -> bool {
        self.kind.is_none() && self.steps.is_empty() && self.matches_name(name)
    }

    /// Whether it asks for `name` as a value of an enum.
    pub fn matches_constant(&self, name: &str) -> bool {
        !self.is_tracepoint && self.matches_tracepoint(name)
    }

    /// Whether it can only be after a tracepoint.
    pub(super) fn is_for_tracepoint(&self) -> bool {
        let is_system_call = ["sys_enter_", "sys_exit_"]
            .iter()
            .any(|start| self.root.starts_with(start));
        self.is_tracepoint || (is_system_call && self.kind.is_none())
    }

    pub(super) fn matches_name(&self, name: &str) -> bool {
        (self.pattern.as_ref()).map_or(name == self.root, |pattern| pattern.matches(name))
    }
}
