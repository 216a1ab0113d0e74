//! A property test of the comparison of two random structs.

use std::collections::BTreeSet;

use kcompat_btf::{
    self as btf, Kind,
    layout::{Member, ShapeBuilder},
};
use kcompat_compare::type_diff::{self, ChangeKind};

use crate::common::btf::Btf;

/// Each member's name and size in bytes. Members are packed without padding.
type Members = Vec<(String, u32)>;

fn build(spec: &Members) -> Member {
    let (mut file, mut members, mut offset) = (Btf::new(), Vec::new(), 0);
    for (name, size) in spec {
        members.push((
            name.as_str(),
            file.int(&format!("i{size}"), *size),
            offset * 8,
        ));
        offset += size;
    }
    file.structure("s", offset, &members);
    let btf = btf::Btf::open(file.bytes().into()).unwrap();
    let id = btf.find(Kind::Struct, "s").next().unwrap();
    ShapeBuilder::new(&btf).definition("s", id).unwrap()
}

fn member_layouts(spec: &Members) -> BTreeSet<(String, u32, u32)> {
    let mut offset = 0;
    let layout = |(name, size): &(String, u32)| {
        offset += size;
        (name.clone(), offset - size, *size)
    };
    spec.iter().map(layout).collect()
}

#[test]
fn the_changes_name_exactly_the_members_that_differ() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..500 {
        let old: Members = (0..random.usize(1..9))
            .map(|index| (format!("m{index}"), 1 << random.u8(..4)))
            .collect();
        let mut new = old.clone();
        for round in 0..random.usize(..3) {
            let (at, other) = (random.usize(..new.len()), random.usize(..new.len()));
            match random.u8(..4) {
                0 if new.len() > 1 => drop(new.remove(at)),
                1 => new.insert(at, (format!("n{round}"), 1 << random.u8(..4))),
                2 => new.swap(at, other),
                _ => new[at].1 = 1 << random.u8(..4),
            }
        }
        let [before, after] = [&old, &new].map(member_layouts);
        let expected: BTreeSet<_> = before
            .symmetric_difference(&after)
            .map(|member| member.0.clone())
            .collect();
        for (from, to) in [(&old, &new), (&new, &old)] {
            let mut named = BTreeSet::new();
            for change in type_diff::compare(&build(from), &build(to)) {
                named.insert(change.path);
                if let ChangeKind::Renamed { to } = change.kind {
                    named.insert(to);
                }
            }
            // The struct itself may have been resized.
            named.remove("");
            assert_eq!(named, expected, "{from:?} to {to:?}");
        }
    }
}
