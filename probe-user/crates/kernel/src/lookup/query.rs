//! What the user asks to see.

use anyhow::Result;
use kcompat_btf::{
    Kind,
    layout::path::{self, Step},
};

use super::syntax::{self, Wanted};

/// A name, a glob or a member path, perhaps after a keyword: `struct file.f_op`.
#[derive(Clone, Debug)]
pub struct Query {
    /// In its plain form, less the keyword.
    pub text: String,
    /// The part that names the type.
    pub root: String,
    pub steps: Vec<Step>,
    pub wanted: Wanted,
    /// The system of a tracepoint.
    system: Option<glob::Pattern>,
    /// `None` if the root is a plain name.
    pattern: Option<glob::Pattern>,
    pub takes_partial: bool,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        let name = syntax::parse(text)?;
        let (root, steps) = path::parse(&name.text)?;
        Ok(Self {
            root: root.to_owned(),
            steps,
            wanted: name.wanted,
            system: name.system.as_deref().map(path::pattern).transpose()?,
            pattern: root
                .contains(['*', '?', '['])
                .then(|| path::pattern(root))
                .transpose()?,
            takes_partial: false,
            text: name.text,
        })
    }

    /// Asks for what is left of a type in trimmed BTF too. That can be shown, but not compared or
    /// pinned, so otherwise it is unknown.
    pub fn with_partial(self) -> Self {
        Self {
            takes_partial: true,
            ..self
        }
    }

    /// The type's name, unless it is a glob.
    pub fn plain_root(&self) -> Option<&str> {
        self.pattern.is_none().then_some(&self.root)
    }

    pub fn matches(&self, name: &str, kind: Kind) -> bool {
        self.allows(kind) && self.matches_name(name)
    }

    pub fn allows(&self, kind: Kind) -> bool {
        [Wanted::Any, Wanted::Named(kind)].contains(&self.wanted)
            && (self.steps.is_empty() || kind != Kind::Function)
    }

    fn allows_bare(&self, wanted: Wanted) -> bool {
        [Wanted::Any, wanted].contains(&self.wanted) && self.steps.is_empty()
    }

    /// Whether it asks for the tracepoint `name`, in whichever system that is.
    pub fn matches_tracepoint(&self, name: &str) -> bool {
        self.allows_bare(Wanted::Tracepoint) && self.matches_name(name)
    }

    pub fn matches_event(&self, system: &str, name: &str) -> bool {
        self.matches_tracepoint(name) && self.matches_system(system)
    }

    pub fn matches_system(&self, system: &str) -> bool {
        (self.system.as_ref()).is_none_or(|pattern| pattern.matches(system))
    }

    pub fn has_system(&self) -> bool {
        self.system.is_some()
    }

    /// Whether it asks for `name` as a value of an enum.
    pub fn matches_constant(&self, name: &str) -> bool {
        self.allows_bare(Wanted::Constant) && self.matches_name(name)
    }

    /// Whether the enumerators that it matches are items of their own. Those of a glob in lower
    /// case are not, or `*` would list every enum's values twice.
    pub fn lists_constants(&self) -> bool {
        self.allows_bare(Wanted::Constant) && (self.pattern.is_none() || self.suggests_constant())
    }

    /// Whether it is written as enumerators are.
    pub fn suggests_constant(&self) -> bool {
        self.wanted == Wanted::Constant
            || (self.allows_bare(Wanted::Constant)
                && self
                    .root
                    .contains(|letter: char| letter.is_ascii_uppercase()))
    }

    /// Whether it can only be after a tracepoint.
    pub fn is_for_tracepoint(&self) -> bool {
        let is_system_call = ["sys_enter_", "sys_exit_"]
            .iter()
            .any(|start| self.root.starts_with(start));
        self.wanted == Wanted::Tracepoint || (is_system_call && self.wanted == Wanted::Any)
    }

    pub fn matches_name(&self, name: &str) -> bool {
        (self.pattern.as_ref()).map_or(name == self.root, |pattern| pattern.matches(name))
    }
}
