//! What the loader finds for an external symbol.

use crate::{
    diagnostic::{Diagnostic, MissingEvidence},
    program::Extern,
};

#[derive(Clone)]
pub struct ResolvedExtern<'k> {
    pub value: ExternValue<'k>,
    /// The evidence that could change the value.
    pub missing: Option<MissingEvidence>,
}

#[derive(Clone)]
pub enum ExternValue<'k> {
    /// A function or a variable in this module, or in vmlinux for `None`.
    Symbol(Option<&'k str>),
    /// A number between these two, inclusive.
    Number(i64, i64),
    /// A numeric option of a kernel whose config is missing.
    AnyNumber,
    Text(&'k str),
    /// The load fails unless the symbol is weak, and a weak one is zero.
    Absent(Diagnostic),
    /// The load fails, or may fail, even if the symbol is weak.
    Fatal(Diagnostic),
}

impl<'k> ExternValue<'k> {
    pub(super) fn with_missing(self, missing: Option<MissingEvidence>) -> ResolvedExtern<'k> {
        ResolvedExtern {
            value: self,
            missing,
        }
    }
}

impl<'k> From<ExternValue<'k>> for ResolvedExtern<'k> {
    fn from(value: ExternValue<'k>) -> Self {
        value.with_missing(None)
    }
}

impl ResolvedExtern<'_> {
    /// Returns why `symbol`, which this resolves, fails the load, reachable or not.
    pub fn load_failure(&self, symbol: &Extern) -> Option<Diagnostic> {
        match &self.value {
            ExternValue::Absent(_) if symbol.is_weak => None,
            ExternValue::Absent(failure) | ExternValue::Fatal(failure) => {
                Some(failure.clone().with_missing(self.missing.clone()))
            }
            _ => None,
        }
    }

    /// Returns the failure of a reachable call of `symbol`, if the object loads without it.
    pub fn call_failure(&self, symbol: &Extern) -> Option<Diagnostic> {
        match &self.value {
            ExternValue::Absent(failure) if symbol.is_weak => Some(failure.clone()),
            _ => None,
        }
    }
}
