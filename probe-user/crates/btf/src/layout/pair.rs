//! Which member of a new layout is which member of an old one.

use foldhash::HashMap;

/// How the items of two lists correspond, by their indices.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Pair {
    Same(usize, usize),
    /// One went and one came, between the same neighbours.
    Swapped(usize, usize),
    Removed(usize),
    Added(usize),
}

/// Pairs two lists of names. The result is in the new order, with what was removed first.
pub fn by_name(old: &[&str], new: &[&str]) -> Vec<Pair> {
    // A name can repeat in damaged BTF, and parameters can all be unnamed.
    let mut unclaimed = HashMap::<_, Vec<_>>::default();
    for (index, name) in old.iter().enumerate().rev() {
        unclaimed.entry(name).or_default().push(index);
    }
    let partners: Vec<_> = new
        .iter()
        .map(|name| unclaimed.get_mut(name)?.pop())
        .collect();
    let mut is_kept = vec![false; old.len()];
    for &index in partners.iter().flatten() {
        is_kept[index] = true;
    }

    // Those with no partner are grouped by the last item before them that has one.
    let mut gone = HashMap::<_, Vec<_>>::default();
    let mut anchor = None;
    for (index, &kept) in is_kept.iter().enumerate() {
        if kept {
            anchor = Some(index);
        } else {
            gone.entry(anchor).or_default().push(index);
        }
    }

    let mut pairs = Vec::new();
    let (mut anchor, mut index) = (None, 0);
    for run in partners.chunk_by(|one, next| one.is_none() && next.is_none()) {
        let indices = index..index + run.len();
        if let Some(partner) = run[0] {
            pairs.push(Pair::Same(partner, index));
            anchor = Some(partner);
        } else if let Some(went) = gone.get_mut(&anchor).filter(|went| went.len() == run.len()) {
            pairs.extend(
                went.drain(..)
                    .zip(indices)
                    .map(|(old, new)| Pair::Swapped(old, new)),
            );
        } else {
            pairs.extend(indices.map(Pair::Added));
        }
        index += run.len();
    }
    let mut removed: Vec<_> = gone.into_values().flatten().collect();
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
    fn only_a_one_for_one_exchange_is_a_swap() {
        let pairs = by_name(&["a", "x", "b", "y", "c"], &["a", "p", "b", "q", "r", "c"]);
        assert_eq!(
            pairs,
            [
                Removed(3),
                Same(0, 0),
                Swapped(1, 1),
                Same(2, 2),
                Added(3),
                Added(4),
                Same(4, 5)
            ]
        );
    }
}
