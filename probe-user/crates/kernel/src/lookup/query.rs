//! A parsed name, and the items that it matches.

use anyhow::Result;
use kcompat_btf::{
    Kind,
    layout::path::{self, Step},
};

use super::syntax::{self, KindFilter};

/// A name, a glob or a member path, perhaps after a keyword: `struct file.f_op`.
#[derive(Clone, Debug)]
pub struct Query {
    /// The canonical form, without the keyword.
    pub text: String,
    /// The name or glob before the first member or index.
    pub root: String,
    pub steps: Vec<Step>,
    pub(super) filter: KindFilter,
    /// The system of a tracepoint.
    system: Option<glob::Pattern>,
    /// `None` if the root is a plain name.
    pattern: Option<glob::Pattern>,
    pub(super) accepts_partial: bool,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        let name = syntax::parse(text)?;
        let (root, steps) = path::parse(&name.text)?;
        Ok(Self {
            root: root.to_owned(),
            steps,
            filter: name.filter,
            system: name.system.as_deref().map(path::pattern).transpose()?,
            pattern: root
                .contains(['*', '?', '['])
                .then(|| path::pattern(root))
                .transpose()?,
            accepts_partial: false,
            text: name.text,
        })
    }

    /// Also accepts what is left of a type in trimmed BTF. That can be shown, but not compared or
    /// locked, so otherwise it is unknown.
    pub fn with_partial(self) -> Self {
        Self {
            accepts_partial: true,
            ..self
        }
    }

    /// Returns the root, unless it is a glob.
    pub fn plain_root(&self) -> Option<&str> {
        self.pattern.is_none().then_some(&self.root)
    }

    pub fn matches(&self, name: &str, kind: Kind) -> bool {
        self.allows(kind) && self.matches_name(name)
    }

    pub fn allows(&self, kind: Kind) -> bool {
        [KindFilter::Any, KindFilter::Named(kind)].contains(&self.filter)
            && (self.steps.is_empty() || kind != Kind::Function)
    }

    fn allows_without_steps(&self, filter: KindFilter) -> bool {
        [KindFilter::Any, filter].contains(&self.filter) && self.steps.is_empty()
    }

    /// Whether the query matches the tracepoint `name`, ignoring its system.
    pub fn matches_tracepoint(&self, name: &str) -> bool {
        self.allows_without_steps(KindFilter::Tracepoint) && self.matches_name(name)
    }

    pub fn matches_event(&self, system: &str, name: &str) -> bool {
        self.matches_tracepoint(name) && self.matches_system(system)
    }

    pub fn matches_system(&self, system: &str) -> bool {
        self.system
            .as_ref()
            .is_none_or(|pattern| pattern.matches(system))
    }

    pub fn has_system(&self) -> bool {
        self.system.is_some()
    }

    /// Whether the query matches the enumerator `name`.
    pub fn matches_constant(&self, name: &str) -> bool {
        self.allows_without_steps(KindFilter::Constant) && self.matches_name(name)
    }

    /// Whether the matching enumerators are items of their own. Those of a glob in lower case are
    /// not, or `*` would list every enum's values twice.
    pub fn lists_constants(&self) -> bool {
        self.allows_without_steps(KindFilter::Constant)
            && (self.pattern.is_none() || self.suggests_constant())
    }

    /// Whether the query is written like an enumerator.
    pub fn suggests_constant(&self) -> bool {
        self.filter == KindFilter::Constant
            || (self.allows_without_steps(KindFilter::Constant)
                && self
                    .root
                    .contains(|letter: char| letter.is_ascii_uppercase()))
    }

    /// Whether only a tracepoint can match.
    pub fn is_for_tracepoint(&self) -> bool {
        let is_system_call = ["sys_enter_", "sys_exit_"]
            .iter()
            .any(|prefix| self.root.starts_with(prefix));
        self.filter == KindFilter::Tracepoint || (is_system_call && self.filter == KindFilter::Any)
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.pattern
            .as_ref()
            .map_or(name == self.root, |pattern| pattern.matches(name))
    }
}
