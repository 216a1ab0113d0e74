//! Matches the definitions of one name in an old kernel with those in a new one. A kernel can have
//! several, because unrelated types in different modules or source files can share a name.

use std::cmp::Reverse;

use foldhash::HashSet;
use kcompat_btf::layout::{Body, Shape};
use kcompat_kernel::{Kernel, lookup::Definition};

use crate::missing::lacks_module_btf;

/// The index of the old kernel in a pair.
pub const OLD: usize = 0;
/// The index of the new kernel in a pair.
pub const NEW: usize = 1;

/// The least [`similarity`] at which two definitions are taken for versions of one type.
const MIN_SIMILARITY: usize = 50;

pub fn opposite(side: usize) -> usize {
    1 - side
}

/// A definition and its counterpart in the other kernel.
#[derive(Clone, Copy, Debug)]
pub enum Match<'a> {
    Both(&'a Definition, &'a Definition),
    Removed(&'a Definition),
    Added(&'a Definition),
    /// The counterpart may be in `module` of the kernel at `side`, whose BTF is not available.
    Unknown {
        side: usize,
        module: &'a str,
    },
}

/// How well two definitions match. The fields are in order of importance.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct Score {
    shares_module: bool,
    is_equal: bool,
    similarity: usize,
    is_same_size: bool,
}

struct Matcher<'a> {
    sides: [&'a [Definition]; 2],
    /// For each definition, one of its modules whose BTF the other kernel lacks.
    unseen: [Vec<Option<&'a String>>; 2],
    is_matched: [Vec<bool>; 2],
}

/// Returns matches that cover every definition on both sides.
///
/// If one side has no definition at all, the caller must decide whether the name is really absent.
pub fn match_definitions<'a>(
    kernels: [&Kernel; 2],
    sides: [&'a [Definition]; 2],
) -> Vec<Match<'a>> {
    match sides {
        [[], new] => return new.iter().map(Match::Added).collect(),
        [old, []] => return old.iter().map(Match::Removed).collect(),
        [[old], [new]] if shares_module(old, new) => return vec![Match::Both(old, new)],
        _ => {}
    }
    let unseen = [OLD, NEW].map(|side| {
        let is_unseen = |module: &&String| lacks_module_btf(kernels[opposite(side)], module);
        (sides[side].iter())
            .map(|definition| definition.modules.iter().find(is_unseen))
            .collect()
    });
    let mut matcher = Matcher {
        sides,
        unseen,
        is_matched: sides.map(|side| vec![false; side.len()]),
    };
    let mut matches = matcher.match_greedily();
    matches.extend(matcher.unmatched(OLD).chain(matcher.unmatched(NEW)));
    matches
}

impl<'a> Matcher<'a> {
    /// Takes the best pairs first. A second pass lets one definition match several.
    fn match_greedily(&mut self) -> Vec<Match<'a>> {
        let [old, new] = self.sides;
        let mut candidates: Vec<_> = (0..old.len())
            .flat_map(|from| (0..new.len()).map(move |to| (from, to)))
            .filter_map(|(from, to)| Some((Reverse(self.score(from, to)?), from, to)))
            .collect();
        candidates.sort_unstable();

        let mut pairs = Vec::new();
        for may_share in [false, true] {
            for &(Reverse(score), from, to) in &candidates {
                let is_accepted = match (self.is_matched[OLD][from], self.is_matched[NEW][to]) {
                    (false, false) => true,
                    (true, true) => false,
                    (true, false) => may_share && self.can_share(&old[from], NEW, to, score),
                    (false, true) => may_share && self.can_share(&new[to], OLD, from, score),
                };
                if is_accepted {
                    (self.is_matched[OLD][from], self.is_matched[NEW][to]) = (true, true);
                    pairs.push((to, from));
                }
            }
        }
        pairs.sort_unstable();
        (pairs.into_iter())
            .map(|(to, from)| Match::Both(&old[from], &new[to]))
            .collect()
    }

    /// Returns `None` if the two definitions cannot be versions of one type.
    fn score(&self, from: usize, to: usize) -> Option<Score> {
        let (old, new) = (&self.sides[OLD][from], &self.sides[NEW][to]);
        let score = Score {
            shares_module: shares_module(old, new),
            is_equal: old.key() == new.key(),
            similarity: similarity(&old.member.shape, &new.member.shape),
            is_same_size: old.member.size() == new.member.size(),
        };
        let is_similar = score.similarity >= MIN_SIMILARITY;
        let is_only_pair = self.sides.iter().all(|side| side.len() == 1);
        let are_seen = self.unseen[OLD][from].is_none() && self.unseen[NEW][to].is_none();
        let is_related = if score.shares_module || are_seen {
            is_similar || is_only_pair
        } else {
            let involves_vmlinux = old.modules.is_empty() || new.modules.is_empty();
            !is_function(old) && (is_similar || (is_only_pair && involves_vmlinux))
        };
        (score.is_equal || is_related).then_some(score)
    }

    /// Whether the matched definition `shared` can also match the definition `index` of `side`.
    ///
    /// One definition can serve several modules, and vmlinux's can serve any. So it also matches a
    /// definition that one of those modules has for itself in the other kernel.
    fn can_share(&self, shared: &Definition, side: usize, index: usize, score: Score) -> bool {
        let is_in_module = !self.sides[side][index].modules.is_empty();
        let overrides_vmlinux =
            self.unseen[side][index].is_none() && shared.modules.is_empty() && !is_function(shared);
        score.is_equal || (is_in_module && (score.shares_module || overrides_vmlinux))
    }

    fn unmatched(&self, side: usize) -> impl Iterator<Item = Match<'a>> {
        let definitions = self.sides[side];
        (0..definitions.len())
            .filter(move |&index| !self.is_matched[side][index])
            .map(move |index| match self.unseen[side][index] {
                Some(module) => Match::Unknown {
                    side: opposite(side),
                    module,
                },
                None if side == OLD => Match::Removed(&definitions[index]),
                None => Match::Added(&definitions[index]),
            })
    }
}

/// Whether both definitions are in vmlinux, or both in one module.
fn shares_module(old: &Definition, new: &Definition) -> bool {
    old.modules == new.modules || old.modules.iter().any(|name| new.modules.contains(name))
}

fn is_function(definition: &Definition) -> bool {
    matches!(definition.member.shape.body, Body::Function { .. })
}

/// Whether two types of one name share enough members to be versions of each other.
pub fn are_related(left: &Shape, right: &Shape) -> bool {
    left.names().next().is_some() && similarity(left, right) >= MIN_SIMILARITY
}

/// Returns the percentage of member, enumerator or parameter names that two types share.
fn similarity(old: &Shape, new: &Shape) -> usize {
    let [old, new] = [old, new].map(|side| side.names().collect::<HashSet<_>>());
    (100 * old.intersection(&new).count())
        .checked_div(old.len().max(new.len()))
        .unwrap_or(100)
}
