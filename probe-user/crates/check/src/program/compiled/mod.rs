//! The structs that an object was compiled with. Without CO-RE, their layouts are in its code.

mod dwarf;

use std::{collections::HashMap, ops::Range};

use anyhow::Result;
use kcompat_btf::{Btf, Kind, MAX_DEPTH, Type, TypeId};

use super::budget::{Budget, TooLarge};

#[derive(Debug, Default)]
pub struct CompiledTypes {
    pub structs: Vec<Struct>,
    /// Those that a variable or a parameter points to. BTF has no variables, so there it is all.
    pub roots: Vec<usize>,
    /// Whether they are from DWARF, which has all that the program uses.
    pub is_from_dwarf: bool,
}

/// A struct or a union.
#[derive(Debug, Default)]
pub struct Struct {
    pub name: String,
    pub is_union: bool,
    pub members: Vec<Member>,
}

#[derive(Debug, Default)]
pub struct Member {
    /// Empty if it is anonymous.
    pub name: String,
    pub offset: u64,
    pub size: u64,
    /// The struct that it is.
    pub holds: Option<usize>,
    pub points_to: Option<usize>,
}

/// A member at some depth, with nothing more inside that has a name.
#[derive(Clone, Debug)]
pub struct Leaf<'a> {
    pub path: Vec<&'a str>,
    /// From the start of the outermost struct.
    pub bytes: Range<u64>,
    pub points_to: Option<usize>,
}

/// What a read of some bytes relies on.
#[derive(Debug)]
pub enum MembersRead<'a> {
    Leaf(Leaf<'a>),
    All(Vec<Self>),
    /// The members of a union. Nothing tells which was meant.
    Any(Vec<Self>),
}

impl<'a> MembersRead<'a> {
    pub fn leaves(&self) -> Vec<&Leaf<'a>> {
        match self {
            Self::Leaf(leaf) => vec![leaf],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
        }
    }

    /// The first leaf that is relied on and that `holds` refuses.
    pub fn first_mismatch(&self, holds: &dyn Fn(&Leaf<'a>) -> bool) -> Option<&Leaf<'a>> {
        match self {
            Self::Leaf(leaf) => (!holds(leaf)).then_some(leaf),
            Self::All(parts) => parts.iter().find_map(|part| part.first_mismatch(holds)),
            Self::Any(parts) => {
                let broken: Option<Vec<_>> = parts
                    .iter()
                    .map(|part| part.first_mismatch(holds))
                    .collect();
                broken?
                    .into_iter()
                    .min_by_key(|leaf| leaf.bytes.end - leaf.bytes.start)
            }
        }
    }
}

impl CompiledTypes {
    pub(super) fn read(file: &[u8], btf: Option<&Btf>) -> Result<Self> {
        let from_dwarf = dwarf::read(file).map_err(|error| {
            let what = if error.is::<TooLarge>() {
                "too large"
            } else {
                "damaged"
            };
            error.context(format!("its DWARF is {what}"))
        });
        match (from_dwarf?, btf) {
            (Some(compiled), _) => Ok(compiled),
            (None, Some(btf)) => Self::from_btf(btf),
            (None, None) => Ok(Self::default()),
        }
    }

    fn from_btf(btf: &Btf) -> Result<Self> {
        let named = btf
            .definitions()
            .filter(|found| matches!(found.kind, Kind::Struct | Kind::Union));
        let mut ids: Vec<_> = named.map(|found| found.id).collect();
        let mut indices: HashMap<TypeId, usize> = ids.iter().copied().zip(0..).collect();
        let mut compiled = Self {
            roots: (0..ids.len()).collect(),
            ..Self::default()
        };
        let mut budget = Budget::default();
        while let Some(&id) = ids.get(compiled.structs.len()) {
            let mut found = Struct::default();
            if let Type::Record {
                kind, name, fields, ..
            } = btf.get(id)?
            {
                budget.spend_on(name)?;
                (found.name, found.is_union) = (name.to_owned(), kind == Kind::Union);
                for field in fields.iter().filter(|field| field.width.is_none()) {
                    budget.spend(2 * size_of::<Member>() + field.name.len())?;
                    let ty = btf.resolve(field.ty)?;
                    let (is_pointer, inner) = match btf.get(ty)? {
                        Type::Pointer(target) => (true, btf.resolve(target)?),
                        _ => (false, ty),
                    };
                    let index = matches!(btf.get(inner)?, Type::Record { .. }).then(|| {
                        *indices.entry(inner).or_insert_with(|| {
                            ids.push(inner);
                            ids.len() - 1
                        })
                    });
                    found.members.push(Member {
                        name: member_name(field.name),
                        offset: field.offset.0 / 8,
                        size: btf.size_of(ty).map_or(0, |size| size.0),
                        holds: index.filter(|_| !is_pointer),
                        points_to: index.filter(|_| is_pointer),
                    });
                }
            }
            compiled.structs.push(found);
        }
        Ok(compiled)
    }

    /// What a read of `bytes` of a struct relies on.
    pub fn members_read(&self, index: usize, bytes: &Range<u64>) -> MembersRead<'_> {
        self.descend(index, 0, bytes, &[], 0, &mut 100_000)
    }

    fn descend<'a>(
        &'a self,
        index: usize,
        start: u64,
        bytes: &Range<u64>,
        path: &[&'a str],
        depth: usize,
        budget: &mut usize,
    ) -> MembersRead<'a> {
        let (whole, mut parts) = (&self.structs[index], Vec::new());
        for member in &whole.members {
            let start = start.saturating_add(member.offset);
            // A flexible array goes on for as long as is read.
            let end = if member.size == 0 && member.holds.is_none() {
                bytes.end
            } else {
                start.saturating_add(member.size)
            };
            if start >= bytes.end || end <= bytes.start || is_filler(&member.name) || *budget == 0 {
                continue;
            }
            *budget -= 1;
            let mut path = path.to_vec();
            path.extend(Some(member.name.as_str()).filter(|name| !name.is_empty()));
            parts.push(
                match member
                    .holds
                    .filter(|&inner| !self.structs[inner].members.is_empty() && depth < MAX_DEPTH)
                {
                    Some(inner) => self.descend(inner, start, bytes, &path, depth + 1, budget),
                    None => MembersRead::Leaf(Leaf {
                        path,
                        bytes: start..start.saturating_add(member.size),
                        points_to: member.points_to,
                    }),
                },
            );
        }
        if whole.is_union && !parts.is_empty() {
            MembersRead::Any(parts)
        } else {
            MembersRead::All(parts)
        }
    }
}

/// The name in C of a member that bindgen named.
fn member_name(name: &str) -> String {
    const KEYWORDS: &str = "as async box dyn final fn gen impl in let loop macro match mod move mut override priv pub ref self super trait try type use virtual where yield";
    let keyword = name
        .strip_suffix('_')
        .filter(|word| KEYWORDS.split(' ').any(|known| known == *word));
    let is_anonymous = name.starts_with("__bindgen_anon_");
    if is_anonymous {
        ""
    } else {
        keyword.unwrap_or(name)
    }
    .to_owned()
}

/// Whether bindgen made the member up. It packs bitfields into such, and keeps none of their names.
fn is_filler(name: &str) -> bool {
    ["_bitfield_", "__bindgen_", "_bindgen_"]
        .iter()
        .any(|start| name.starts_with(start))
}
