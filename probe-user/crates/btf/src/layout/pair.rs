//! Pairs the members of an old layout with those of a new one.

use foldhash::HashMap;

/// How the items of two lists correspond, by their indices.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Pair {
    Same(usize, usize),
    /// One item was removed and another added between the same neighbours.
    Replaced(usize, usize),
    Removed(usize),
    Added(usize),
}

/// Pairs two lists of names. The result is in the new order, with the removed items first.
pub fn by_name(old: &[&str], new: &[&str]) -> Vec<Pair> {
    if old == new {
        return (0..old.len()).map(|at| Pair::Same(at, at)).collect();
    }
    // A name can repeat in damaged BTF, and parameters can all be unnamed.
    let mut unclaimed = HashMap::with_capacity_and_hasher(old.len(), Default::default());
    let mut next_namesake = vec![None; old.len()];
    for (index, name) in old.iter().enumerate().rev() {
        next_namesake[index] = unclaimed.insert(name, Some(index)).flatten();
    }
    let claim = |name| {
        let first = unclaimed.get_mut(name)?;
        std::mem::replace(first, next_namesake[(*first)?])
    };
    let matches: Vec<_> = new.iter().map(claim).collect();
    let mut is_kept = vec![false; old.len()];
    for &index in matches.iter().flatten() {
        is_kept[index] = true;
    }

    // Unmatched items are grouped by the last matched item before them.
    let mut removed_after = HashMap::<_, Vec<_>>::default();
    let mut anchor = None;
    for (index, &kept) in is_kept.iter().enumerate() {
        if kept {
            anchor = Some(index);
        } else {
            removed_after.entry(anchor).or_default().push(index);
        }
    }

    let mut pairs = Vec::new();
    let (mut anchor, mut index) = (None, 0);
    for run in matches.chunk_by(|left, next| left.is_none() && next.is_none()) {
        let indices = index..index + run.len();
        if let Some(matched) = run[0] {
            pairs.push(Pair::Same(matched, index));
            anchor = Some(matched);
        } else if let Some(removed) = removed_after
            .get_mut(&anchor)
            .filter(|removed| removed.len() == run.len())
        {
            pairs.extend(
                removed
                    .drain(..)
                    .zip(indices)
                    .map(|(old, new)| Pair::Replaced(old, new)),
            );
        } else {
            pairs.extend(indices.map(Pair::Added));
        }
        index += run.len();
    }
    let mut removed: Vec<_> = removed_after.into_values().flatten().collect();
    removed.sort_unstable();
    removed
        .into_iter()
        .map(Pair::Removed)
        .chain(pairs)
        .collect()
}

/// Whether one name looks like a respelling of the other, as `state` and `__state` do.
pub fn are_similar_names(old: &str, new: &str) -> bool {
    let (old, new) = (old.trim_matches('_'), new.trim_matches('_'));
    let has_words = |long: &str, short: &str| {
        long.contains(short) && format!("_{long}_").contains(&format!("_{short}_"))
    };
    let is_near = 10 * old.len().abs_diff(new.len()) <= 3 * old.len().max(new.len());
    has_words(old, new)
        || has_words(new, old)
        || (is_near && strsim::normalized_levenshtein(old, new) >= 0.7)
}

#[cfg(test)]
mod tests {
    use super::{Pair::*, *};

    #[test]
    fn only_a_one_for_one_exchange_is_a_replacement() {
        let pairs = by_name(&["a", "x", "b", "y", "c"], &["a", "p", "b", "q", "r", "c"]);
        assert_eq!(
            pairs,
            [
                Removed(3),
                Same(0, 0),
                Replaced(1, 1),
                Same(2, 2),
                Added(3),
                Added(4),
                Same(4, 5)
            ]
        );
    }
}
