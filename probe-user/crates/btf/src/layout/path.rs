//! Member paths, such as `perf_event.attr.read_format` and `pt_regs.regs[1]`.

use anyhow::{Context as _, Result, ensure};

use super::{Body, FlatMember, Member, ShapeBuilder};
use crate::{Bits, Kind};

/// One step from a type to something that it holds by value.
#[derive(Clone, Debug)]
pub enum Step {
    Member(glob::Pattern),
    Index(u64),
}

/// Splits `text` into the type's name and the steps from it.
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

pub fn pattern(text: &str) -> Result<glob::Pattern> {
    glob::Pattern::new(text).with_context(|| format!("{text} is not a valid pattern"))
}

/// What `steps` lead to from `root`: each is named by its path, with its offset from the root.
pub fn follow(root: Member, steps: &[Step]) -> Vec<Member> {
    steps.iter().fold(vec![root], |found, step| {
        found.iter().flat_map(|from| take(from, step)).collect()
    })
}

fn take(from: &Member, step: &Step) -> Vec<Member> {
    match (step, &from.shape.body) {
        (Step::Member(pattern), _) => (from.shape.flat_members().into_iter())
            .filter(|placed| pattern.matches(&placed.member.name))
            .map(|FlatMember { member, offset }| Member {
                name: format!("{}.{}", from.name, member.name),
                offset: from.offset + offset,
                ..member.clone()
            })
            .collect(),
        // An array of length 0 is a flexible one.
        (&Step::Index(index), Body::Array { len, element }) if index < *len || *len == 0 => {
            let Some(shift) = Bits::from(element.size).0.checked_mul(index) else {
                return Vec::new();
            };
            vec![Member {
                name: format!("{}[{index}]", from.name),
                spelling: from.spelling.clone().element(),
                offset: from.offset + Bits(shift),
                width: None,
                shape: element.clone(),
            }]
        }
        (Step::Index(_), _) => Vec::new(),
    }
}

/// The member at `path` in the types of `btf` itself, if there is one.
///
/// It is an error if several definitions of the type disagree on it, since any one may be wrong.
pub fn locate(btf: &crate::Btf, path: &str) -> Result<Option<Member>> {
    let (root, steps) = parse(path)?;
    let mut builder = ShapeBuilder::new(btf);
    let mut found: Vec<Member> = Vec::new();
    for kind in [Kind::Struct, Kind::Union, Kind::Typedef] {
        for id in btf.find(kind, root) {
            found.extend(follow(builder.definition(root, id)?, &steps));
        }
    }
    let place = |member: &Member| (member.offset, member.size(), member.shape.kind());
    ensure!(
        found.iter().all(|member| place(member) == place(&found[0])),
        "{path} is ambiguous: it names members at different places"
    );
    Ok(found.into_iter().next())
}
