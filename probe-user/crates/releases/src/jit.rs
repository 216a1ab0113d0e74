//! What each architecture's JIT compiler supports, from `tables/jit.txt`.

use crate::{
    feature::{self, Feature},
    release::ReleaseRange,
    table::{self, JIT},
};

/// Something that needs the JIT's support, beyond the verifier's.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum JitFeature {
    AcquireRelease,
    Arena,
    /// Atomic instructions other than a plain add.
    Atomics,
    /// The instructions of `-mcpu=v4`.
    CpuV4,
    Exceptions,
    Fsession,
    IndirectJump,
    KfuncCall,
    /// Tail calls in a program that has subprograms.
    SubprogTailcalls,
}

impl JitFeature {
    /// Returns the verifier's side of it.
    pub fn feature(self) -> Feature {
        match self {
            Self::AcquireRelease => feature::ACQUIRE_RELEASE,
            Self::Arena => feature::ARENAS,
            Self::Atomics => feature::ATOMICS,
            Self::CpuV4 => feature::CPU_V4,
            Self::Exceptions => feature::EXCEPTIONS,
            Self::Fsession => feature::FSESSION,
            Self::IndirectJump => feature::INDIRECT_JUMP,
            Self::KfuncCall => feature::KFUNCS,
            Self::SubprogTailcalls => feature::SUBPROGRAM_TAIL_CALLS,
        }
    }

    /// Whether the interpreter runs it where the JIT cannot, unless the interpreter is left out.
    pub fn is_interpreted(self) -> bool {
        matches!(self, Self::AcquireRelease | Self::Atomics | Self::CpuV4)
    }

    /// Whether the JIT of `arch`, by Debian's name, has the feature on a kernel whose verifier has
    /// it; `None` if the series around `range` disagree.
    pub fn is_in(self, range: ReleaseRange, arch: &str) -> Option<bool> {
        // amd64 gets each feature together with the verifier.
        if arch == "amd64" {
            return Some(true);
        }
        let key = format!("{arch}.{}", <&str>::from(self));
        let series = table::enclosing(range).iter();
        let answer = table::unanimous(series.map(|&series| JIT.get(series, &key).is_some()))?;
        (answer || !range.is_beyond_tables()).then_some(answer)
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray as _;

    use super::*;
    use crate::{NEWEST, Release};

    #[test]
    fn every_feature_is_in_the_table() {
        for &feature in JitFeature::VARIANTS {
            let key = format!("amd64.{}", <&str>::from(feature));
            assert!(JIT.get(NEWEST, &key).is_some(), "{key}");
        }
    }

    #[test]
    fn support_is_undecided_between_series_that_disagree() {
        let has = |minor| {
            JitFeature::Arena.is_in(ReleaseRange::exactly(Some(Release(6, minor))), "ppc64el")
        };
        assert_eq!([12, 15, 18].map(has), [Some(false), None, Some(true)]);
    }
}
