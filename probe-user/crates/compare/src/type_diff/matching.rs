//! Which definition of a name in one kernel is which in another. Unrelated types can share a name.

use std::cmp::Reverse;

use foldhash::HashSet;
use kcompat_btf::layout::{Body, Shape};
use kcompat_kernel::{Kernel, lookup::Definition};

/// The least [`likeness`] at which two definitions are taken for versions of one type.
const RELATED: usize = 50;

/// What became of one definition.
#[derive(Clone, Copy, Debug)]
pub enum Match<'a> {
    Both(&'a Definition, &'a Definition),
    Removed(&'a Definition),
    Added(&'a Definition),
    /// Its counterpart may be in `module` of the old (0) or new (1) kernel, whose BTF is not at hand.
    Unknown {
        side: usize,
        module: &'a str,
    },
}

/// Whether `kernel` may have `module`, with types that are not at hand.
pub fn lacks_module_btf(kernel: &Kernel, module: &str) -> bool {
    kernel.may_hide_module(module) || kernel.files().left_out.modules.contains(module)
}

/// Accounts for every definition of one name in an old and a new kernel.
pub fn match_definitions<'a>(
    kernels: [&Kernel; 2],
    sides: [&'a [Definition]; 2],
) -> Vec<Match<'a>> {
    let [old, new] = sides;
    // Whether a name that one kernel lacks altogether is absent there is the caller's question.
    match sides {
        [[], _] => return new.iter().map(Match::Added).collect(),
        [_, []] => return old.iter().map(Match::Removed).collect(),
        [[old], [new]] if shares_home(old, new) => return vec![Match::Both(old, new)],
        _ => {}
    }
    // For each definition, a module of its own that cannot be seen in the other kernel.
    let unseen = [0, 1].map(|side| -> Vec<_> {
        let is_hidden = |module: &&String| lacks_module_btf(kernels[1 - side], module);
        let each = sides[side].iter();
        each.map(|one| one.modules.iter().find(is_hidden)).collect()
    });
    let is_only_pair = old.len() == 1 && new.len() == 1;
    let mut candidates = Vec::new();
    for (from, before) in old.iter().enumerate() {
        for (to, after) in new.iter().enumerate() {
            let score = likeness(&before.member.shape, &after.member.shape);
            let is_equal = before.key() == after.key();
            let is_home = shares_home(before, after);
            let is_related = if is_home || (unseen[0][from].is_none() && unseen[1][to].is_none()) {
                is_only_pair || score >= RELATED
            } else {
                let is_moved = before.modules.is_empty() || after.modules.is_empty();
                !is_function(before) && (score >= RELATED || (is_only_pair && is_moved))
            };
            if is_equal || is_related {
                let is_same_size = before.member.size() == after.member.size();
                candidates.push((Reverse((is_home, is_equal, score, is_same_size)), from, to));
            }
        }
    }
    candidates.sort_unstable();

    let mut is_paired = sides.map(|side| vec![false; side.len()]);
    let mut pairs = Vec::new();
    for is_first_pass in [true, false] {
        for &(Reverse((is_home, is_equal, ..)), from, to) in &candidates {
            // One definition can stand for several modules', and vmlinux's for any module's. So
            // it can also be the partner of one that a module came to have, or had, for itself.
            let splits_off = |side: usize, own: usize, shared: &Definition| {
                let is_seen = unseen[side][own].is_none();
                !sides[side][own].modules.is_empty()
                    && (is_home || (is_seen && shared.modules.is_empty() && !is_function(shared)))
            };
            let is_taken = match (is_paired[0][from], is_paired[1][to]) {
                (false, false) => true,
                (true, true) => false,
                _ if is_first_pass => false,
                _ if is_equal => true,
                (true, false) => splits_off(1, to, &old[from]),
                (false, true) => splits_off(0, from, &new[to]),
            };
            if is_taken {
                (is_paired[0][from], is_paired[1][to]) = (true, true);
                pairs.push((to, from));
            }
        }
    }
    pairs.sort_unstable();
    let pairs = pairs.into_iter();
    let mut all: Vec<_> = (pairs.map(|(to, from)| Match::Both(&old[from], &new[to]))).collect();
    for side in [0, 1] {
        let alone = (0..sides[side].len()).filter(|&index| !is_paired[side][index]);
        all.extend(alone.map(|index| match unseen[side][index] {
            Some(module) => Match::Unknown {
                side: 1 - side,
                module,
            },
            None if side == 0 => Match::Removed(&old[index]),
            None => Match::Added(&new[index]),
        }));
    }
    all
}

/// Whether vmlinux has both, or one module does.
fn shares_home(old: &Definition, new: &Definition) -> bool {
    old.modules == new.modules || old.modules.iter().any(|one| new.modules.contains(one))
}

fn is_function(definition: &Definition) -> bool {
    matches!(definition.member.shape.body, Body::Function { .. })
}

/// Whether two types of one name share enough members to be versions of each other.
pub fn are_related(one: &Shape, other: &Shape) -> bool {
    one.names().next().is_some() && likeness(one, other) >= RELATED
}

/// The percentage of their members', values' or parameters' names that two types share.
fn likeness(old: &Shape, new: &Shape) -> usize {
    let [old, new] = [old, new].map(|side| side.names().collect::<HashSet<_>>());
    (100 * old.intersection(&new).count())
        .checked_div(old.len().max(new.len()))
        .unwrap_or(100)
}
