//! Member paths, such as `perf_event.attr.read_format` and `pt_regs.regs[1]`.

use anyhow::{Context as _, Result, ensure};

use super::{Body, FlatMember, Member, ShapeBuilder, Spelling};
use crate::{Bits, Btf, Kind};

/// One step from a type to a member or an array element.
#[derive(Clone, Debug)]
pub enum Step {
    Member(glob::Pattern),
    Index(u64),
}

/// Splits `text` into the type's name and the steps that follow it.
pub fn parse(text: &str) -> Result<(&str, Vec<Step>)> {
    let (mut root, mut steps) = (None, Vec::new());
    for segment in text.split('.') {
        let (mut name, mut indices) = (segment, Vec::new());
        while let Some((rest, index)) = name
            .strip_suffix(']')
            .and_then(|open| open.rsplit_once('['))
            && let Ok(index) = index.parse()
        {
            indices.push(Step::Index(index));
            name = rest;
        }
        ensure!(
            !name.is_empty(),
            "{text:?} has an empty name in it; write TYPE or TYPE.MEMBER"
        );
        match root {
            None => root = Some(name),
            Some(_) => steps.push(Step::Member(pattern(name)?)),
        }
        steps.extend(indices.into_iter().rev());
    }
    Ok((root.unwrap_or(text), steps))
}

/// Parses a glob over names.
pub fn pattern(text: &str) -> Result<glob::Pattern> {
    glob::Pattern::new(text).with_context(|| format!("{text} is not a valid pattern"))
}

/// Returns the members that `steps` lead to from `root`. Each is named by its whole path, and has
/// its offset from the root.
pub fn follow(root: Member, steps: &[Step]) -> Vec<Member> {
    steps.iter().fold(vec![root], |found, step| {
        found
            .iter()
            .flat_map(|from| follow_step(from, step))
            .collect()
    })
}

fn follow_step(from: &Member, step: &Step) -> Vec<Member> {
    match (step, &from.shape.body) {
        (Step::Member(pattern), _) => (from.shape.flat_members().into_iter())
            .filter(|flat| pattern.matches(&flat.member.name))
            .map(|FlatMember { member, offset }| Member {
                name: format!("{}.{}", from.name, member.name),
                offset: from.offset + offset,
                ..member.clone()
            })
            .collect(),
        // An array of length 0 is a flexible array.
        (&Step::Index(index), Body::Array { len, element }) if index < *len || *len == 0 => {
            let Some(shift) = Bits::from(element.size).0.checked_mul(index) else {
                return Vec::new();
            };
            vec![Member {
                name: format!("{}[{index}]", from.name),
                spelling: Spelling::clone(&from.spelling).element().into(),
                offset: from.offset + Bits(shift),
                width: None,
                shape: element.clone(),
            }]
        }
        (Step::Index(_), _) => Vec::new(),
    }
}

/// The error for a path that leads to members at different places.
#[derive(Debug, thiserror::Error)]
#[error("{0} is ambiguous: it names members at different places")]
pub struct AmbiguousPath(String);

/// Returns the member at `path`, if `btf` has one. A module's base is not searched.
///
/// Fails with [`AmbiguousPath`] if several definitions of the type disagree about the member, since
/// any may be the wrong one.
pub fn locate(btf: &Btf, path: &str) -> Result<Option<Member>> {
    let (root, steps) = parse(path)?;
    let mut builder = ShapeBuilder::new(btf);
    let mut found: Vec<Member> = Vec::new();
    for kind in [Kind::Struct, Kind::Union, Kind::Typedef] {
        for id in btf.find(kind, root) {
            found.extend(follow(builder.definition(root, id)?, &steps));
        }
    }
    let agree = |left: &Member, right: &Member| {
        (left.offset, left.size()) == (right.offset, right.size())
            && left.shape.is_similar_kind(&right.shape)
    };
    ensure!(
        found.iter().all(|member| agree(member, &found[0])),
        AmbiguousPath(path.to_owned())
    );
    Ok(found.into_iter().next())
}
