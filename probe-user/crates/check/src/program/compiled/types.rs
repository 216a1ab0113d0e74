//! An object's structs, and the members that a read at a fixed offset covers.

use std::ops::Range;

use kcompat_btf::MAX_DEPTH;

/// The most members that one read is resolved into. Nested unions can multiply them.
const MAX_MEMBERS: usize = 100_000;

/// The structs of an object. They refer to each other by their index in `structs`.
#[derive(Debug, Default)]
pub struct CompiledTypes {
    pub structs: Vec<Struct>,
    /// The structs that a variable or a parameter points to. BTF has no local variables, so from
    /// BTF these are all the named structs.
    pub roots: Vec<usize>,
    /// Whether the source is DWARF, which has every struct that the program uses.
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
    /// Empty if the member is anonymous.
    pub name: String,
    pub offset: u64,
    pub size: u64,
    /// The member's type, if that is a struct.
    pub embeds: Option<usize>,
    pub points_to: Option<usize>,
}

/// A member at any depth that has no members itself.
#[derive(Clone, Debug)]
pub struct Leaf<'a> {
    pub path: Vec<&'a str>,
    /// The position within the outermost struct.
    pub bytes: Range<u64>,
    pub points_to: Option<usize>,
}

/// The members that a read covers.
#[derive(Debug)]
pub enum MembersRead<'a> {
    Leaf(Leaf<'a>),
    All(Vec<Self>),
    /// The members of a union. The program may have meant any one of them.
    Any(Vec<Self>),
}

impl<'a> MembersRead<'a> {
    pub fn leaves(&self) -> Vec<&Leaf<'a>> {
        match self {
            Self::Leaf(leaf) => vec![leaf],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
        }
    }

    /// Returns the first leaf that fails `matches`. A union fails only if all its members do.
    pub fn first_mismatch(&self, matches: &dyn Fn(&Leaf<'a>) -> bool) -> Option<&Leaf<'a>> {
        match self {
            Self::Leaf(leaf) => (!matches(leaf)).then_some(leaf),
            Self::All(parts) => parts.iter().find_map(|part| part.first_mismatch(matches)),
            Self::Any(parts) => {
                let mismatches: Option<Vec<_>> = parts
                    .iter()
                    .map(|part| part.first_mismatch(matches))
                    .collect();
                mismatches?
                    .into_iter()
                    .min_by_key(|leaf| leaf.bytes.end - leaf.bytes.start)
            }
        }
    }
}

impl CompiledTypes {
    /// Returns the members that a read of `bytes` of the struct `index` covers.
    pub fn members_read(&self, index: usize, bytes: &Range<u64>) -> MembersRead<'_> {
        let mut budget = MAX_MEMBERS;
        self.descend(index, 0, bytes, &[], 0, &mut budget)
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
        let (parent, mut parts) = (&self.structs[index], Vec::new());
        for member in &parent.members {
            let start = start.saturating_add(member.offset);
            // A flexible array extends to the end of the read.
            let end = if member.size == 0 && member.embeds.is_none() {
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
                    .embeds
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
        if parent.is_union && !parts.is_empty() {
            MembersRead::Any(parts)
        } else {
            MembersRead::All(parts)
        }
    }
}

/// Returns the C name of a member, undoing the renaming that bindgen does.
pub(super) fn member_name(name: &str) -> String {
    const KEYWORDS: &str = "as async box dyn final fn gen impl in let loop macro match mod move mut override priv pub ref self super trait try type use virtual where yield";
    let keyword = name
        .strip_suffix('_')
        .filter(|word| KEYWORDS.split(' ').any(|known| known == *word));
    if name.starts_with("__bindgen_anon_") {
        String::new()
    } else {
        keyword.unwrap_or(name).to_owned()
    }
}

/// Whether bindgen generated the member, as padding or as nameless storage for bitfields.
fn is_filler(name: &str) -> bool {
    ["_bitfield_", "__bindgen_", "_bindgen_"]
        .iter()
        .any(|start| name.starts_with(start))
}
