//! The checks that many rules share. Each returns `None` if the kernel meets the requirement.

use kcompat_releases::{
    config::{self, ConfigOption},
    feature::Feature,
    jit::JitFeature,
    uapi::Enumerator,
};

use super::facts::KernelFacts;
use crate::diagnostic::{Diagnostic, FeatureUser, MissingEvidence, Problem};

impl KernelFacts<'_> {
    pub fn require_feature(&self, feature: Feature, user: FeatureUser) -> Option<Diagnostic> {
        Problem::Feature(feature, user).fail_unless(self.has_feature(feature))
    }

    /// Requires the JIT's support for something that the verifier accepts.
    pub fn require_jit(&self, feature: JitFeature) -> Option<Diagnostic> {
        // An unknown architecture is reported for the object.
        let arch = self.kernel.identity().arch?;
        let failure = Problem::Feature(feature.feature(), FeatureUser::Jit(arch))
            .fail_unless(self.jit_supports(feature))?;
        match self.kernel.config().filter(|_| feature.is_interpreted()) {
            Some(config) => config.is_enabled("BPF_JIT_ALWAYS_ON").then_some(failure),
            None => Some(
                failure.with_missing(feature.is_interpreted().then_some(MissingEvidence::Config)),
            ),
        }
    }

    /// Returns `if_missing` if the kernel lacks `enumerator`, and as uncertain if it may.
    pub fn require_enumerator(
        &self,
        enumerator: Enumerator,
        if_missing: impl FnOnce() -> Diagnostic,
    ) -> Option<Diagnostic> {
        match self.has_enumerator(enumerator) {
            Some(true) => None,
            Some(false) => Some(if_missing()),
            None => {
                let missing = self.vmlinux_gap().unwrap_or(MissingEvidence::EbpfRelease);
                Some(if_missing().with_missing([missing]))
            }
        }
    }

    pub fn require_option(&self, option: ConfigOption) -> Option<Diagnostic> {
        option_diagnostic(option, self.kernel.has_option(option))
    }

    /// Requires BTF in the kernel itself, for which a loader's external BTF is no substitute.
    pub fn require_own_btf(&self) -> Option<Diagnostic> {
        option_diagnostic(config::DEBUG_INFO_BTF, self.has_own_btf())
    }

    /// Warns if `item` is in a `module` that is not known to be loaded.
    pub fn require_module(&self, item: &str, module: Option<&str>) -> Option<Diagnostic> {
        let module = module.filter(|_| !self.is_loaded(module))?;
        let (item, module) = (item.into(), module.into());
        Some(Problem::ModuleNotLoaded { item, module }.warn())
    }
}

fn option_diagnostic(option: ConfigOption, is_set: Option<bool>) -> Option<Diagnostic> {
    match is_set {
        Some(true) => None,
        Some(false) => Some(Problem::OptionOff(option).fail()),
        None => Some(Problem::OptionUnknown(option).unknown()),
    }
}
