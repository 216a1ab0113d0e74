//! The load-time constants for the reachability pass, under one assumption about missing evidence.

use std::{cell::RefCell, collections::BTreeSet};

use kcompat_releases::{
    Release,
    feature::{self, Feature},
    verifier,
};

use crate::{
    diagnostic::MissingEvidence,
    externs::ExternValue,
    load::ProgramLoad,
    program::{
        core_relo::RelocationKind,
        flow::{ContextWord, DataSource, LoadFacts, Scalar, VerifierFeatures},
    },
};

/// How missing evidence is filled in. A failure is certain only if it occurs under all three.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Assumption {
    /// What cannot be seen is absent, and an unknown number has its lowest value.
    Absent,
    /// It is present as the program declares it, and an unknown number has its highest value.
    Present,
    /// It is absent, and an unknown number may have any value in its range.
    Open,
}

pub struct LoadEnv<'a> {
    load: &'a ProgramLoad<'a>,
    assumption: Assumption,
    /// The indices of the globals that may have any value.
    free_globals: &'a [usize],
    features: RefCell<foldhash::HashMap<&'static str, bool>>,
    /// The evidence for which an assumption was made.
    pub assumed: RefCell<Vec<MissingEvidence>>,
    /// The globals whose default values were read.
    pub defaults_read: RefCell<BTreeSet<usize>>,
}

impl<'a> LoadEnv<'a> {
    pub fn new(
        load: &'a ProgramLoad<'a>,
        assumption: Assumption,
        free_globals: &'a [usize],
    ) -> Self {
        Self {
            load,
            assumption,
            free_globals,
            features: RefCell::default(),
            assumed: RefCell::default(),
            defaults_read: RefCell::default(),
        }
    }

    fn record(&self, missing: &MissingEvidence) {
        let mut assumed = self.assumed.borrow_mut();
        if !assumed.contains(missing) {
            assumed.push(missing.clone());
        }
    }

    /// Whether evidence is `missing`, and what it would show is assumed to be present.
    fn assumes_present(&self, missing: Option<&MissingEvidence>) -> bool {
        missing.inspect(|missing| self.record(missing)).is_some()
            && self.assumption == Assumption::Present
    }

    pub fn has(&self, feature: Feature) -> bool {
        *self
            .features
            .borrow_mut()
            .entry(feature.name)
            .or_insert_with(|| {
                let known = match self.load.facts.has_feature(feature) {
                    Ok(true) => Ok(true),
                    upstream => self.has_backport(feature).unwrap_or(upstream),
                };
                known.unwrap_or_else(|missing| self.assumes_present(Some(&missing)))
            })
    }

    /// Returns `None` unless the kernel's series may have gained `feature` in an update.
    fn has_backport(&self, feature: Feature) -> Option<Result<bool, MissingEvidence>> {
        let (kernel, releases) = (self.load.facts.kernel, self.load.facts.releases);
        let versions = [
            kernel.version(),
            kernel.config().and_then(|config| config.version().cloned()),
        ];
        let has_update = |(Release(major, minor), update)| {
            (versions.iter().flatten())
                .any(|own| own.series() == (major, minor) && own.patch() >= update)
        };
        let mut backports = verifier::backports(feature)
            .filter(|&(series, _)| series <= releases.highest)
            .peekable();
        backports.peek()?;
        Some(
            backports
                .any(has_update)
                .then_some(true)
                .ok_or(MissingEvidence::TableEntry),
        )
    }

    /// Whether the kernel has what `release` added.
    pub fn reaches(&self, release: Release) -> bool {
        let known = self.load.facts.releases.reaches(release);
        known.unwrap_or_else(|| self.assumes_present(Some(&MissingEvidence::EbpfRelease)))
    }

    /// Picks the oldest or the newest of what the series around the kernel have.
    pub fn choose<T: Copy + PartialEq>(&self, candidates: &[T]) -> Option<T> {
        let (oldest, newest) = (*candidates.first()?, *candidates.last()?);
        let is_newest =
            oldest != newest && self.assumes_present(Some(&MissingEvidence::TableEntry));
        Some(if is_newest { newest } else { oldest })
    }

    /// Whether the relocation `index` tests for a type that cannot be seen and is assumed present.
    pub fn assumes_type(&self, index: usize) -> bool {
        let resolution = &self.load.resolved.relocations.resolutions[index];
        self.load.object.relocations[index].kind.defaults_to_zero()
            && self.assumes_present(resolution.missing_evidence())
    }

    fn decode(&self, bytes: impl DoubleEndedIterator<Item = u8>) -> Scalar {
        let push = |number: i64, byte: u8| number << 8 | i64::from(byte);
        Scalar::exactly(if self.load.object.is_big_endian {
            bytes.fold(0, push)
        } else {
            bytes.rev().fold(0, push)
        })
    }

    fn read_only_data(&self, section: usize, offset: usize, size: usize) -> Option<Scalar> {
        let object = self.load.object;
        let data = Some(&object.data[section]).filter(|data| data.is_read_only)?;
        let global = (object.globals.iter())
            .position(|global| global.section == section && global.bytes.contains(&offset));
        let bytes = match global.map(|index| (index, &self.load.resolved.globals[index])) {
            Some((index, Some(value))) => {
                value.get(offset - object.globals[index].bytes.start..)?
            }
            Some((index, None)) if self.free_globals.contains(&index) => return None,
            _ => {
                self.defaults_read.borrow_mut().extend(global);
                data.bytes.get(offset..)?
            }
        };
        Some(self.decode(bytes.get(..size)?.iter().copied()))
    }

    fn kconfig(&self, index: usize, offset: usize, size: usize) -> Scalar {
        let resolved = &self.load.resolved.externs[index];
        if let Some(missing) = &resolved.missing {
            self.record(missing);
        }
        let any = Scalar::of_size(size as u8);
        let (lowest, highest) = match resolved.value {
            ExternValue::Text(text) => {
                let byte = |at| text.as_bytes().get(at).copied().unwrap_or(0);
                return self.decode((offset..offset + size).map(byte));
            }
            ExternValue::Number(lowest, highest) if size < 8 => {
                (lowest & any.max, highest & any.max)
            }
            ExternValue::Number(lowest, highest) => (lowest, highest),
            _ if resolved.missing.is_none() => (0, 0),
            _ if self.assumption == Assumption::Open => return any,
            ExternValue::AnyNumber => (0, i32::MAX.into()),
            _ => (0, 1),
        };
        match self.assumption {
            Assumption::Absent => Scalar::exactly(lowest),
            Assumption::Present => Scalar::exactly(highest),
            Assumption::Open => Scalar::between(lowest.min(highest), lowest.max(highest)),
        }
    }
}

impl LoadFacts for LoadEnv<'_> {
    fn relocated(&self, at: usize, index: usize) -> Option<u64> {
        let relocations = &self.load.resolved.relocations;
        let relocation = &self.load.object.relocations[index];
        let Some(missing) = relocations.resolutions[index].missing_evidence() else {
            return relocations.patched_value(at, index);
        };
        // An offset is not poisoned, so that the code after the read is checked too.
        let is_present =
            relocation.kind == RelocationKind::FieldOffset || self.assumes_present(Some(missing));
        Some(if is_present {
            relocation.local.value
        } else {
            0
        })
    }

    fn has_extern(&self, index: usize) -> bool {
        let resolved = &self.load.resolved.externs[index];
        matches!(resolved.value, ExternValue::Symbol(_))
            || self.assumes_present(resolved.missing.as_ref())
    }

    fn constant(&self, source: DataSource, offset: usize, size: usize) -> Option<Scalar> {
        match source {
            _ if !self.has(feature::FROZEN_DATA) => None,
            DataSource::Section(section) => self.read_only_data(section as usize, offset, size),
            DataSource::Kconfig(index) => Some(self.kconfig(index as usize, offset, size)),
        }
    }

    fn context(&self, offset: i32) -> ContextWord {
        self.load.context.word_at(offset)
    }

    fn verifier(&self) -> VerifierFeatures {
        let clobbers_reads = !self.has(feature::READ_ONLY_ARGUMENTS);
        VerifierFeatures {
            keeps_narrow_spills: self.has(feature::NARROW_SPILLS),
            keeps_immediates: self.has(feature::STORED_IMMEDIATES),
            follows_unknown_operands: self.has(feature::UNKNOWN_OPERANDS),
            forgets_read_numbers: clobbers_reads,
            forgets_read_pointers: clobbers_reads && self.has(feature::CLOBBERS_READ_POINTERS),
            verifies_every_global: !self.has(feature::LAZY_GLOBAL_FUNCTIONS),
        }
    }
}
