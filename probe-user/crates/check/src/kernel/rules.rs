//! The kernel's rules for helpers, kfuncs and hooks: its own where its files show them, and
//! otherwise those of the tables.

use kcompat_kernel::Arch;
use kcompat_releases::{
    OwnRules, feature,
    helpers::{self, Caller, Permission, Prototype},
    jit::JitFeature,
    kfuncs::{self, KfuncFlags, KfuncRule},
    lists::IdSet,
    uapi::{Helper, ProgramType},
};

use super::facts::{KernelFacts, memoised};
use crate::diagnostic::MissingEvidence;

impl<'k> KernelFacts<'k> {
    fn own_rules(&self) -> &'k OwnRules {
        self.kernel.bpf_rules().unwrap_or(OwnRules::NONE)
    }

    /// For a refusal that no release of the tables has lifted.
    pub fn release_gap(&self) -> Option<MissingEvidence> {
        (self.releases.is_beyond_tables()).then_some(MissingEvidence::NewerKernel)
    }

    /// Returns why the tables have no answer.
    pub fn table_gap(&self) -> MissingEvidence {
        self.release_gap().unwrap_or(MissingEvidence::TableEntry)
    }

    pub fn permission(&self, caller: Caller, helper: Helper) -> Permission {
        memoised(&self.permissions, (caller, helper), || {
            helpers::permission(self.releases, caller, helper)
        })
    }

    /// Returns the distinct prototypes that `helper` may have for `caller`; none if unknown.
    pub fn helper_prototypes(&self, caller: Caller, helper: Helper) -> Vec<Prototype> {
        memoised(&self.prototypes, (caller, helper), || {
            helpers::prototypes(self.releases, self.own_rules(), caller, helper)
        })
    }

    /// Returns the distinct rules that the kfunc `name` may have for `program_type`; none if
    /// unknown.
    pub fn kfunc_rules(&self, name: &str, program_type: ProgramType) -> Vec<KfuncRule> {
        kfuncs::rules(self.releases, self.own_rules(), name, program_type)
    }

    /// Whether `function` is in a set for `fmod_ret`, with all of `flags`.
    pub fn is_modifiable(
        &self,
        function: &str,
        flags: KfuncFlags,
    ) -> Result<bool, MissingEvidence> {
        let has_sets = self.has_feature(feature::FMODRET_SETS);
        if has_sets == Ok(false) {
            return has_sets;
        }
        match kfuncs::is_modifiable(self.releases, self.own_rules(), function, flags) {
            Some(true) => has_sets,
            answer => answer.ok_or_else(|| self.table_gap()),
        }
    }

    pub fn is_in_set(&self, set: IdSet, function: &str) -> Result<bool, MissingEvidence> {
        let own = memoised(&self.id_sets, set, || {
            let found = set
                .symbols()
                .iter()
                .find_map(|name| self.kernel.id_set(name));
            // A later kernel may have renamed a set that it seems to lack.
            let is_absent = || self.release_gap().is_none() && self.kernel.shows_id_sets();
            let functions = found.or_else(|| is_absent().then(Vec::new))?;
            Some(functions.into_iter().map(str::to_owned).collect())
        });
        match own {
            Some(functions) => Ok(functions.iter().any(|name| name == function)),
            None => (set.has(self.releases, function)).ok_or_else(|| self.table_gap()),
        }
    }

    /// Whether the JIT has `feature`, given that the verifier has it.
    pub fn jit_supports(&self, feature: JitFeature) -> Result<bool, MissingEvidence> {
        let arch = self.kernel.identity().arch.ok_or(MissingEvidence::Arch)?;
        (feature.is_in(self.releases, arch.into())).ok_or_else(|| self.table_gap())
    }

    /// Returns the size of a page, or else the largest that the architecture may have.
    pub fn page_size(&self) -> u32 {
        const KIB: u32 = 1024;
        let configured = self.kernel.config().and_then(|config| {
            [4, 16, 64].into_iter().find(|size| {
                ["ARM64", "PPC"]
                    .iter()
                    .any(|arch| config.is_enabled(&format!("{arch}_{size}K_PAGES")))
            })
        });
        KIB * match self.kernel.identity().arch {
            Some(Arch::Arm64 | Arch::Ppc64el) | None => configured.unwrap_or(64),
            Some(_) => 4,
        }
    }
}

#[cfg(test)]
mod tests {
    use kcompat_kernel::{Cache, KernelSet, Spec};
    use strum::VariantArray as _;

    use super::*;

    #[test]
    fn the_sets_in_the_bundled_kernels_symbols_are_those_of_the_tables() {
        let mut set = KernelSet::default();
        let specs = ["5.10", "6.1", "6.12-amd64-generic", "6.18"];
        set.add(
            &specs.map(|name| Spec::parse(name.as_ref()).unwrap()),
            &Cache::default(),
        );
        assert_eq!(set.kernels.len(), specs.len());
        for kernel in &set.kernels {
            assert!(kernel.shows_id_sets(), "{}", kernel.label());
            let facts = KernelFacts::new(kernel);
            let traceable = kernel.traceable().unwrap().all();
            let functions: Vec<_> = traceable.filter(|it| it.module.is_none()).collect();
            for &id_set in IdSet::VARIANTS {
                let own = id_set.symbols().iter().find_map(|name| kernel.id_set(name));
                let own = own.unwrap_or_default();
                let differs =
                    |name: &&str| own.contains(name) != id_set.has_in(facts.releases.lowest, name);
                let names = functions.iter().map(|symbol| symbol.name);
                let wrong: Vec<_> = names.filter(differs).collect();
                assert!(
                    wrong.is_empty(),
                    "{id_set:?} on {}: {wrong:?}",
                    kernel.label()
                );
            }
        }
    }
}
