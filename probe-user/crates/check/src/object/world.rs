//! What the verifier gets to know when a program is loaded, under one guess at what is not known.

use std::{cell::RefCell, collections::BTreeSet};

use kcompat_releases::releases::{self, Ability};

use super::{Attempt, Target, externs::Value, relocations, target::Doubt};
use crate::program::{
    core_relo::RelocationKind,
    flow::{ContextWord, DataSource, LoadFacts, Scalar, VerifierFeatures},
};

/// How missing evidence is filled in. A failure is certain only if it comes under every guess.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Guess {
    /// What cannot be seen is absent, and a number is as low as it can be.
    Least,
    /// It is just as the program expects, and a number is as high as it can be.
    Most,
    /// It is absent, and a number is anything that it can be.
    Open,
}

pub(super) struct World<'a> {
    attempt: &'a Attempt<'a>,
    guess: Guess,
    /// The globals that may have any value.
    free: &'a [usize],
    /// What had to be guessed.
    pub doubts: RefCell<Vec<Doubt>>,
    /// The globals that were read, and that the config does not set.
    pub globals: RefCell<BTreeSet<usize>>,
}

impl<'a> World<'a> {
    pub fn new(attempt: &'a Attempt<'a>, guess: Guess, free: &'a [usize]) -> Self {
        Self {
            attempt,
            guess,
            free,
            doubts: RefCell::default(),
            globals: RefCell::default(),
        }
    }

    /// Whether there is a doubt, and it is decided in the program's favour.
    fn is_favoured(&self, doubt: Option<&Doubt>) -> bool {
        let Some(doubt) = doubt else { return false };
        let mut doubts = self.doubts.borrow_mut();
        if !doubts.contains(doubt) {
            doubts.push(doubt.clone());
        }
        self.guess == Guess::Most
    }

    fn has(&self, ability: Ability) -> bool {
        let known = self.attempt.load.target.level.has(ability);
        known.unwrap_or_else(|| self.is_favoured(Some(&Target::level_doubt())))
    }

    /// Whether a test of a type that cannot be seen is taken to come out as the object has it.
    pub fn assumes_type(&self, index: usize) -> bool {
        let load = self.attempt.load;
        load.object.relocations[index].kind.defaults_to_zero()
            && self.is_favoured(load.relocations[index].doubt())
    }

    fn number(&self, bytes: &[u8]) -> Scalar {
        let step = |sum: i64, &byte: &u8| sum << 8 | i64::from(byte);
        let is_big_endian = self.attempt.load.object.is_big_endian;
        Scalar::exactly(if is_big_endian {
            bytes.iter().fold(0, step)
        } else {
            bytes.iter().rev().fold(0, step)
        })
    }

    fn data(&self, section: usize, offset: usize, size: usize) -> Option<Scalar> {
        let load = self.attempt.load;
        let data = Some(&load.object.data[section]).filter(|data| data.is_read_only)?;
        let mut globals = load.object.globals.iter().enumerate();
        let global = globals.find(|(_, one)| one.section == section && one.bytes.contains(&offset));
        let bytes = match global.map(|(index, global)| (index, global, &load.globals[index])) {
            Some((_, global, Some(set))) => set.get(offset - global.bytes.start..)?,
            Some((index, ..)) if self.free.contains(&index) => return None,
            other => {
                self.globals
                    .borrow_mut()
                    .extend(other.map(|(index, ..)| index));
                data.bytes.get(offset..)?
            }
        };
        Some(self.number(bytes.get(..size)?))
    }

    fn kconfig(&self, index: usize, offset: usize, size: usize) -> Scalar {
        let linked = &self.attempt.load.externs[index];
        let all = Scalar::of_size(size as u8);
        self.is_favoured(linked.doubt.as_ref());
        let (least, most) = match linked.value {
            Value::Text(text) => {
                let byte = |at| text.as_bytes().get(at).copied().unwrap_or(0);
                return self.number(&(offset..offset + size).map(byte).collect::<Vec<_>>());
            }
            Value::Number(least, most) if size < 8 => (least & all.max, most & all.max),
            Value::Number(least, most) => (least, most),
            _ if linked.doubt.is_none() => (0, 0),
            _ if self.guess == Guess::Open => return all,
            Value::AnyNumber => (0, i32::MAX.into()),
            _ => (0, 1),
        };
        match self.guess {
            Guess::Least => Scalar::exactly(least),
            Guess::Most => Scalar::exactly(most),
            Guess::Open => Scalar::between(least.min(most), most.max(least)),
        }
    }
}

impl LoadFacts for World<'_> {
    fn relocated(&self, at: usize, index: usize) -> Option<u64> {
        let load = self.attempt.load;
        let relocation = &load.object.relocations[index];
        let Some(doubt) = load.relocations[index].doubt() else {
            return relocations::patched(load, at, index);
        };
        // An offset is not poisoned, so that what follows the read is checked too.
        let is_own =
            relocation.kind == RelocationKind::FieldOffset || self.is_favoured(Some(doubt));
        Some(if is_own { relocation.local.value } else { 0 })
    }

    fn has_extern(&self, index: usize) -> bool {
        let linked = &self.attempt.load.externs[index];
        matches!(linked.value, Value::Found(_)) || self.is_favoured(linked.doubt.as_ref())
    }

    fn constant(&self, store: DataSource, offset: usize, size: usize) -> Option<Scalar> {
        match store {
            _ if !self.has(releases::FROZEN_DATA) => None,
            DataSource::Section(section) => self.data(section as usize, offset, size),
            DataSource::Kconfig(index) => Some(self.kconfig(index as usize, offset, size)),
        }
    }

    fn context(&self, offset: i32) -> ContextWord {
        self.attempt.context.slot(offset)
    }

    fn verifier(&self) -> VerifierFeatures {
        let forgets = !self.has(releases::READ_ONLY_ARGUMENTS);
        VerifierFeatures {
            keeps_narrow_spills: self.has(releases::NARROW_SPILLS),
            keeps_immediates: self.has(releases::STORED_IMMEDIATES),
            follows_unknown_operands: self.has(releases::UNKNOWN_OPERANDS),
            forgets_read_numbers: forgets,
            forgets_read_pointers: forgets && self.has(releases::FORGETS_POINTERS),
            verifies_every_global: !self.has(releases::LAZY_GLOBALS),
        }
    }
}
