//! The members of a map's value or of an allocated object that the kernel manages: `btf_record`.

use std::ops::Range;

use kcompat_btf::{Btf, Kind, TypeId};
use kcompat_releases::verifier as rule;

use super::{
    scalar::Has,
    types::{element_of, members_of},
};

/// `BTF_FIELDS_MAX`, with room for releases that allow more.
const MAX_FIELDS: usize = 64;
/// How deep structs are searched, and through how many members in all.
const MAX_NESTING: usize = 8;
const MAX_MEMBERS: usize = 20_000;

#[derive(Default)]
pub struct Fields(Vec<Field>);

#[derive(Clone, Debug)]
pub struct Field {
    pub bytes: Range<i64>,
    pub kind: FieldKind,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum FieldKind {
    SpinLock,
    Timer,
    Kptr(Kptr),
    /// The head of a list or the root of a tree, with what it holds.
    Root(Collection, Option<Contents>),
    Node(Collection),
    Refcount,
    /// One that only kfuncs without a model take.
    Other,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Kptr {
    /// The pointee, in the object's BTF.
    pub ty: TypeId,
    pub holds_reference: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Collection {
    List,
    Tree,
}

/// The struct that a collection holds, and the offset of its node.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Contents {
    pub ty: TypeId,
    pub node: i64,
}

/// What a declaration tag can be on.
#[derive(Clone, Copy)]
enum Declaration<'a> {
    Variable(&'a str),
    Member(TypeId, usize),
}

struct Search<'a> {
    btf: &'a Btf,
    has: Has<'a>,
    /// Set if the kernel refuses the type. libbpf then creates the map without its types.
    is_refused: bool,
    found: Vec<Field>,
    members_seen: usize,
}

impl Fields {
    /// Finds the fields of the struct `ty`.
    pub fn of_struct(btf: &Btf, ty: TypeId, has: Has<'_>) -> Self {
        let mut search = Search {
            btf,
            has,
            is_refused: false,
            found: Vec::new(),
            members_seen: 0,
        };
        search.members(btf.resolve(ty).unwrap_or(ty), 0, 0);
        search.finish()
    }

    /// Finds the fields among global variables, each of which is a name, an offset and a type.
    pub fn of_variables<'a>(
        btf: &Btf,
        variables: impl Iterator<Item = (&'a str, i64, TypeId)>,
        has: Has<'_>,
    ) -> Self {
        let mut search = Search {
            btf,
            has,
            is_refused: false,
            found: Vec::new(),
            members_seen: 0,
        };
        for (name, offset, ty) in variables {
            let end = offset
                + btf
                    .size_of(ty)
                    .map_or(0, |size| size.0.min(u32::MAX.into()) as i64);
            search.elements(
                Declaration::Variable(name),
                element_of(btf, ty),
                offset..end,
                0,
            );
        }
        search.finish()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn at(&self, offset: i64) -> Option<&Field> {
        self.0.iter().find(|field| field.bytes.start == offset)
    }

    pub fn has(&self, kind: FieldKind) -> bool {
        self.0.iter().any(|field| field.kind == kind)
    }

    pub fn overlapping(&self, bytes: Range<i64>) -> Option<&Field> {
        (self.0.iter()).find(|field| bytes.start < field.bytes.end && field.bytes.start < bytes.end)
    }
}

impl Search<'_> {
    fn finish(self) -> Fields {
        Fields(if self.is_refused {
            Vec::new()
        } else {
            self.found
        })
    }

    fn members(&mut self, owner: TypeId, offset: i64, depth: usize) {
        for (index, member) in members_of(self.btf, owner).into_iter().enumerate() {
            let bytes = offset + member.start..offset + member.end;
            self.elements(Declaration::Member(owner, index), member.ty, bytes, depth);
        }
    }

    /// Searches the values of type `ty` that fill `bytes`.
    fn elements(
        &mut self,
        declaration: Declaration<'_>,
        ty: TypeId,
        bytes: Range<i64>,
        depth: usize,
    ) {
        self.members_seen += 1;
        let (Ok(id), Ok(size)) = (self.btf.resolve(ty), self.btf.size_of(ty)) else {
            return;
        };
        let (kind, size) = (
            self.kind_of(declaration, id),
            size.0.clamp(1, u32::MAX.into()) as i64,
        );
        let before = self.found.len();
        for (index, start) in bytes.clone().step_by(size as usize).enumerate() {
            let is_pointless = index > 0 && self.found.len() == before;
            if is_pointless || self.found.len() >= MAX_FIELDS || self.members_seen > MAX_MEMBERS {
                break;
            }
            match kind {
                Some(kind) => self.found.push(Field {
                    bytes: start..start + size,
                    kind,
                }),
                None if depth < MAX_NESTING && self.btf.is_composite(id) => {
                    self.members(id, start, depth + 1)
                }
                None => {}
            }
        }
        let is_nested = kind.is_none() || bytes.end - bytes.start > size;
        if is_nested && self.found.len() > before && !(self.has)(rule::NESTED_FIELDS) {
            self.found.truncate(before);
        }
    }

    fn kind_of(&mut self, declaration: Declaration<'_>, id: TypeId) -> Option<FieldKind> {
        let btf = self.btf;
        if let Some(ty) = btf.pointee(id) {
            let kptr = |holds_reference| {
                FieldKind::Kptr(Kptr {
                    ty,
                    holds_reference,
                })
            };
            let tag = btf.pointee_tag(id).filter(|_| (self.has)(rule::KPTRS))?;
            return match (tag, (self.has)(rule::KPTR_TAGS)) {
                ("kptr", true) | ("kptr_ref", false) => Some(kptr(true)),
                ("kptr_untrusted", true) | ("kptr", false) => Some(kptr(false)),
                ("percpu_kptr" | "uptr", true) => Some(FieldKind::Other),
                _ => {
                    self.is_refused = true;
                    None
                }
            };
        }
        Some(match btf.name_of(id) {
            "bpf_spin_lock" => FieldKind::SpinLock,
            "bpf_timer" => FieldKind::Timer,
            "bpf_list_head" => FieldKind::Root(Collection::List, self.contents(declaration)),
            "bpf_rb_root" => FieldKind::Root(Collection::Tree, self.contents(declaration)),
            "bpf_list_node" => FieldKind::Node(Collection::List),
            "bpf_rb_node" => FieldKind::Node(Collection::Tree),
            "bpf_refcount" => FieldKind::Refcount,
            "bpf_wq" | "bpf_task_work" | "bpf_res_spin_lock" => FieldKind::Other,
            _ => return None,
        })
    }

    /// Reads the tag `contains:STRUCT:MEMBER`.
    fn contents(&self, declaration: Declaration<'_>) -> Option<Contents> {
        let mut tags = self.btf.declaration_tags().filter(|tag| match declaration {
            Declaration::Variable(name) => self.btf.name_of(tag.target) == name,
            Declaration::Member(owner, index) => {
                (tag.target, tag.component) == (owner, Some(index))
            }
        });
        let (name, member) =
            tags.find_map(|tag| tag.text.strip_prefix("contains:")?.split_once(':'))?;
        let ty = self.btf.find(Kind::Struct, name).next()?;
        let node = members_of(self.btf, ty)
            .iter()
            .find(|found| found.name == member)?
            .start;
        Some(Contents { ty, node })
    }
}
