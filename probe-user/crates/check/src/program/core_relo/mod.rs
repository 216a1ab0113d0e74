//! CO-RE relocations, with the results that libbpf's `relo_core.c` gives them.
//!
//! Computing a result changes nothing. What follows from it is for the caller to decide.

mod access;
mod compatible;
mod value;

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::{Btf, Type, TypeId, essential_name};
use kcompat_kernel::arch;

use self::access::{Place, Step};
pub use self::{
    access::{Member, Mismatch, find_member},
    compatible::are_compatible,
};
use super::insn::Insn;

/// What a relocation asks for, in the order of `enum bpf_core_relo_kind`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum RelocationKind {
    FieldOffset,
    FieldSize,
    FieldExists,
    FieldSigned,
    FieldLeftShift,
    FieldRightShift,
    LocalTypeId,
    TargetTypeId,
    TypeExists,
    TypeSize,
    EnumValueExists,
    EnumValue,
    TypeMatches,
}

impl RelocationKind {
    const ALL: [(Self, &str); 13] = [
        (Self::FieldOffset, "byte_off"),
        (Self::FieldSize, "byte_sz"),
        (Self::FieldExists, "field_exists"),
        (Self::FieldSigned, "signed"),
        (Self::FieldLeftShift, "lshift_u64"),
        (Self::FieldRightShift, "rshift_u64"),
        (Self::LocalTypeId, "local_type_id"),
        (Self::TargetTypeId, "target_type_id"),
        (Self::TypeExists, "type_exists"),
        (Self::TypeSize, "type_size"),
        (Self::EnumValueExists, "enumval_exists"),
        (Self::EnumValue, "enumval_value"),
        (Self::TypeMatches, "type_matches"),
    ];

    /// libbpf's word for it.
    pub fn libbpf_name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    fn is_of_field(self) -> bool {
        self as usize <= Self::FieldRightShift as usize
    }

    fn is_of_value(self) -> bool {
        matches!(self, Self::EnumValue | Self::EnumValueExists)
    }

    /// Whether the answer is 0 where the kernel lacks the thing. Otherwise there is no answer.
    pub fn defaults_to_zero(self) -> bool {
        self == Self::FieldExists || !(self.is_of_field() || self == Self::EnumValue)
    }
}

/// One thing that an object asks about the kernel's types.
#[derive(Debug)]
pub struct Relocation {
    pub kind: RelocationKind,
    /// The object's type that it starts from.
    pub root: TypeId,
    /// Such as `task_struct___old.state`.
    pub path: String,
    /// The indices as the compiler wrote them, such as `0:2`.
    pub access: String,
    /// The result for the object's own types.
    pub local: RelocationResult,
    /// The object's struct of saved registers that it asks about, or about a member of.
    pub pt_regs_type: Option<TypeId>,
    /// Whether its field is such a struct itself, as `bpf_perf_event_data.regs` is.
    pub is_pt_regs_field: bool,
    is_bitfield: bool,
    steps: Vec<Step>,
    value_name: Option<String>,
}

/// The result of a relocation for one type.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct RelocationResult {
    pub value: u64,
    /// Where the field is. Candidates have to agree on it, whatever is asked.
    pub bit_offset: u64,
    /// For the offset of a whole field: what a load from there gets.
    pub operand: Option<Operand>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Operand {
    /// For an array, that of an element.
    pub size: u64,
    pub class: OperandClass,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum OperandClass {
    Pointer,
    Unsigned,
    Signed,
    Other,
}

impl Operand {
    /// Whether a load of `self` keeps its meaning once it is resized to `other`.
    pub fn can_resize_to(self, other: Self) -> bool {
        self.class == other.class
            && matches!(self.class, OperandClass::Pointer | OperandClass::Unsigned)
    }
}

impl Relocation {
    pub(super) fn parse(btf: &Btf, root: TypeId, access: &str, kind: u32) -> Result<Self> {
        let known = RelocationKind::ALL.get(kind as usize);
        let (ask, _) =
            *known.with_context(|| format!("libbpf has no relocation of kind {kind}"))?;
        let indices = access
            .split(':')
            .map(str::parse)
            .collect::<Result<Vec<u32>, _>>();
        let indices = indices.ok().filter(|indices| indices.len() <= 64);
        let indices = indices.context("its access string is damaged")?;
        let as_registers = |ty| {
            btf.resolve(ty)
                .ok()
                .filter(|&id| arch::is_registers(btf.name_of(id)))
        };
        let mut relocation = Self {
            kind: ask,
            root,
            path: btf.name_of(root).to_owned(),
            access: access.to_owned(),
            local: RelocationResult::default(),
            pt_regs_type: as_registers(root),
            is_pt_regs_field: false,
            is_bitfield: false,
            steps: Vec::new(),
            value_name: None,
        };
        relocation.local = if ask.is_of_field() {
            let (steps, place) = access::parse(btf, root, &indices)?;
            relocation.path += &access::spell(&steps);
            let mut outer = steps.iter().rev().skip(1).filter_map(|step| match step {
                Step::Member(_, ty) => as_registers(*ty),
                Step::Index(_) => None,
            });
            relocation.pt_regs_type = relocation.pt_regs_type.or_else(|| outer.next());
            relocation.is_pt_regs_field = as_registers(place.ty).is_some();
            relocation.is_bitfield = place.width.is_some();
            relocation.steps = steps;
            value::of_field(btf, ask, &place)?
        } else if ask.is_of_value() {
            let id = btf.resolve(root)?;
            let Type::Enum { values, .. } = btf.get(id)? else {
                anyhow::bail!("a relocation asks for a value of what is no enum");
            };
            let (name, value) = values
                .get(indices[0] as usize)
                .context("an enum lacks a relocation's value")?;
            relocation.path += &format!("::{name}");
            relocation.value_name = Some(essential_name(name).to_owned());
            value::of_enumerator(btf, ask, id, *value)
        } else {
            value::of_type(btf, ask, root)?
        };
        Ok(relocation)
    }

    /// The bytes that it takes, with its result on a kernel.
    pub(super) fn memory(&self) -> usize {
        512 + 4 * self.path.len() + self.access.len() + 2 * size_of_val(&*self.steps)
    }

    /// Whether `insn` holds a field's offset or size as the object's own types give it. libbpf
    /// demands that, except of bitfields.
    pub(super) fn fits(&self, insn: Insn) -> bool {
        let held = if insn.is_memory() {
            insn.offset.into()
        } else {
            insn.imm
        };
        let is_checked = matches!(
            self.kind,
            RelocationKind::FieldOffset | RelocationKind::FieldSize
        ) && !self.is_bitfield;
        !is_checked || u64::from(held.cast_unsigned()) == self.local.value
    }

    /// The result for one of the kernel's types of the root's name, or why it does not fit.
    pub fn evaluate(
        &self,
        local: &Btf,
        btf: &Btf,
        candidate: TypeId,
    ) -> Result<Result<RelocationResult, Mismatch>> {
        if self.kind.is_of_field() {
            let place: Result<Place, Mismatch> =
                access::follow(local, &self.steps, btf, candidate)?;
            return match place {
                Ok(place) => Ok(Ok(value::of_field(btf, self.kind, &place)?)),
                Err(miss) => Ok(Err(miss)),
            };
        }
        if let Some(wanted) = &self.value_name {
            let id = btf.resolve(candidate)?;
            let Type::Enum { values, .. } = btf.get(id)? else {
                return Ok(Err(Mismatch::Type));
            };
            let found = values
                .iter()
                .find(|(name, _)| essential_name(name) == wanted);
            let found = found.map(|&(_, value)| value::of_enumerator(btf, self.kind, id, value));
            return Ok(found.ok_or_else(|| Mismatch::Value {
                within: id,
                name: wanted.clone(),
            }));
        }
        let fits = if self.kind == RelocationKind::TypeMatches {
            compatible::do_match((local, self.root), (btf, candidate))?
        } else {
            are_compatible((local, self.root), (btf, candidate))?
        };
        Ok(if fits {
            Ok(value::of_type(btf, self.kind, candidate)?)
        } else {
            Err(Mismatch::Type)
        })
    }

    /// What no loader can relocate, whatever the kernel.
    pub fn ensure_named(&self, local: &Btf) -> Result<()> {
        ensure!(
            !local.name_of(self.root).is_empty(),
            "its type has no name to be found by"
        );
        Ok(())
    }
}
