//! Applies a loader's reading to a parsed object: its sections, licence and functions' linkage.

use super::validate;
use crate::{
    loader::Loader,
    program::{Linkage, Object},
};

impl Object {
    /// Has the object checked by the rules of `loader`.
    pub fn set_loader(&mut self, loader: Loader) {
        let rules = loader.rules();
        self.loader = loader;
        self.license = (self.stated_license.as_deref())
            .unwrap_or(rules.default_license)
            .to_owned();
        for program in &mut self.programs {
            program.section = (rules.section)(&program.section.name);
        }
        for function in &mut self.functions {
            let is_hidden = function.linkage == Linkage::Hidden;
            function.is_global = function.linkage != Linkage::Static
                && !(rules.makes_static)(&function.name, is_hidden);
        }
        validate::check_complexity(self);
    }

    /// Returns the object as every loader passes it to a kernel without global functions; `None` if
    /// that makes no difference.
    pub(crate) fn with_static_functions(&self) -> Option<Self> {
        let mut subprograms = self.functions.iter().filter(|each| !each.is_program);
        subprograms.find(|function| function.is_global)?;
        let mut copy = Self::parse(self.name.clone(), self.bytes.clone()).ok()?;
        for function in &mut copy.functions {
            function.linkage = Linkage::Static;
        }
        copy.set_loader(self.loader);
        Some(copy)
    }
}
