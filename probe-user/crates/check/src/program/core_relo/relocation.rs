//! One CO-RE relocation: parsed against the local types, and evaluated against a candidate.

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_btf::{Btf, Type, TypeId, essential_name};
use kcompat_kernel::arch;

use super::{
    compatible::{are_compatible, types_match},
    kind::RelocationKind,
    spec::{self, Accessor, Mismatch},
    value::{self, RelocationResult},
};
use crate::program::insn::Insn;

/// `BPF_CORE_SPEC_MAX_LEN`: the most indices in an access string.
const MAX_SPEC_LEN: usize = 64;

/// A CO-RE relocation: a question about a field, a type or an enumerator of the kernel.
#[derive(Debug)]
pub struct Relocation {
    pub kind: RelocationKind,
    /// The local type at which the spec starts.
    pub root: TypeId,
    /// The spec in C's syntax, such as `task_struct___old.state`.
    pub path: String,
    /// The access string, such as `0:2`.
    pub access: String,
    /// The result for the local types, which the compiler put into the instruction.
    pub local: RelocationResult,
    /// The local `pt_regs` or similar struct, if the spec starts at one or passes through one.
    pub pt_regs_type: Option<TypeId>,
    /// Whether the field is such a struct itself, as `bpf_perf_event_data.regs` is.
    pub is_pt_regs_field: bool,
    is_bitfield: bool,
    accessors: Vec<Accessor>,
    enumerator: Option<String>,
}

impl Relocation {
    pub(in crate::program) fn parse(
        btf: &Btf,
        root: TypeId,
        access: &str,
        kind: u32,
    ) -> Result<Self> {
        let kind = RelocationKind::from_repr(kind)
            .with_context(|| format!("libbpf has no relocation of kind {kind}"))?;
        let indices = access
            .split(':')
            .map(str::parse)
            .collect::<Result<Vec<u32>, _>>();
        let indices = indices.ok().filter(|indices| indices.len() <= MAX_SPEC_LEN);
        let indices = indices.context("its access string is damaged")?;
        let as_pt_regs = |ty| {
            btf.resolve(ty)
                .ok()
                .filter(|&id| arch::is_registers(btf.name_of(id)))
        };
        let mut relocation = Self {
            kind,
            root,
            path: btf.name_of(root).to_owned(),
            access: access.to_owned(),
            local: RelocationResult::default(),
            pt_regs_type: as_pt_regs(root),
            is_pt_regs_field: false,
            is_bitfield: false,
            accessors: Vec::new(),
            enumerator: None,
        };
        relocation.local = if kind.is_field_based() {
            let (accessors, field) = spec::parse(btf, root, &indices)?;
            relocation.path += &spec::format(&accessors);
            let mut outer = accessors
                .iter()
                .rev()
                .skip(1)
                .filter_map(|accessor| match accessor {
                    Accessor::Member(_, ty) => as_pt_regs(*ty),
                    Accessor::Index(_) => None,
                });
            relocation.pt_regs_type = relocation.pt_regs_type.or_else(|| outer.next());
            relocation.is_pt_regs_field = as_pt_regs(field.ty).is_some();
            relocation.is_bitfield = field.width.is_some();
            relocation.accessors = accessors;
            value::of_field(btf, kind, &field)?
        } else if kind.is_enumerator_based() {
            let id = btf.resolve(root)?;
            let Type::Enum { values, .. } = btf.get(id)? else {
                bail!("a relocation asks for a value of what is no enum");
            };
            let (name, value) = values
                .get(indices[0] as usize)
                .context("an enum lacks a relocation's value")?;
            relocation.path += &format!("::{name}");
            relocation.enumerator = Some(essential_name(name).to_owned());
            value::of_enumerator(btf, kind, id, *value)
        } else {
            value::of_type(btf, kind, root)?
        };
        Ok(relocation)
    }

    /// Estimates the bytes that the relocation takes, with its result on a kernel.
    pub(in crate::program) fn memory(&self) -> usize {
        512 + 4 * self.path.len() + self.access.len() + 2 * size_of_val(&*self.accessors)
    }

    /// Whether `insn` holds the local offset or size of the field. libbpf validates that, except
    /// for bitfields.
    pub(in crate::program) fn has_local_value(&self, insn: Insn) -> bool {
        let value = if insn.is_memory() {
            insn.offset.into()
        } else {
            insn.imm
        };
        let is_checked = matches!(
            self.kind,
            RelocationKind::FieldOffset | RelocationKind::FieldSize
        ) && !self.is_bitfield;
        !is_checked || u64::from(value.cast_unsigned()) == self.local.value
    }

    /// Returns the result for the type `candidate` of `btf`, or why that does not match the spec.
    /// The outer error is for a relocation that cannot be computed at all.
    pub fn evaluate(
        &self,
        local: &Btf,
        btf: &Btf,
        candidate: TypeId,
    ) -> Result<Result<RelocationResult, Mismatch>> {
        if self.kind.is_field_based() {
            return match spec::match_target(local, &self.accessors, btf, candidate)? {
                Ok(field) => Ok(Ok(value::of_field(btf, self.kind, &field)?)),
                Err(mismatch) => Ok(Err(mismatch)),
            };
        }
        if let Some(wanted) = &self.enumerator {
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
        let is_match = if self.kind == RelocationKind::TypeMatches {
            types_match((local, self.root), (btf, candidate))?
        } else {
            are_compatible((local, self.root), (btf, candidate))?
        };
        Ok(if is_match {
            Ok(value::of_type(btf, self.kind, candidate)?)
        } else {
            Err(Mismatch::Type)
        })
    }

    /// Fails if the root type is anonymous, because a loader finds candidates by name.
    pub fn ensure_named(&self, local: &Btf) -> Result<()> {
        ensure!(
            !local.name_of(self.root).is_empty(),
            "its type has no name to be found by"
        );
        Ok(())
    }
}
