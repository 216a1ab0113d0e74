//! Opens a module's split BTF, and checks that it was built against the given vmlinux.
//!
//! Split BTF does not name its base, and btf-rs accepts any. But its string offsets and type ids
//! continue the base's, so on another vmlinux they land inside strings and on the wrong kinds.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};

use crate::{
    Btf, Header, TypeId,
    blob::Blob,
    has_magic,
    record::{Record, kind},
};

impl Btf {
    /// Opens a module's BTF on top of `vmlinux`. `bytes` is split BTF built against that very
    /// vmlinux, split BTF followed by [its distilled base](crate::with_distilled_base), or
    /// standalone BTF.
    pub fn open_module(bytes: Blob, vmlinux: &Arc<Self>) -> Result<Self> {
        let header = Header::of(&bytes)?;
        let rest = bytes.slice(header.file_len(), bytes.len() - header.file_len());
        let bytes = match rest.filter(|rest| has_magic(rest)) {
            _ if !header.is_split() => Self::open(bytes)?.rebase(vmlinux)?.into(),
            Some(distilled) => {
                let distilled = Self::open(distilled).context(".BTF.base")?;
                let module = Self::open_split(bytes, Arc::new(distilled))?;
                ensure!(module.fits_base(), "its BTF does not go with its .BTF.base");
                module.rebase(vmlinux)?.into()
            }
            None => bytes,
        };
        let module = Self::open_split(bytes, Arc::clone(vmlinux))?;
        ensure!(
            module.fits_base(),
            "its BTF was built against another vmlinux; take both from the same build"
        );
        Ok(module)
    }

    fn fits_base(&self) -> bool {
        let base = self.base.as_deref();
        base.is_none_or(|base| base.is_big_endian() == self.is_big_endian())
            && (self.section.records()).all(|record| self.has_valid_references(record))
    }

    fn has_valid_references(&self, record: Record<'_>) -> bool {
        let (strings, mut types) = (self.strings(), record.type_ids());
        record.name_offsets().all(|offset| strings.is_start(offset))
            && match record.kind() {
                kind::FUNC => types.all(|id| self.kind_of(id) == kind::FUNC_PROTO),
                kind::DATASEC | kind::DECL_TAG => true,
                _ => types.all(|id| self.is_c_type(id)),
            }
    }

    fn is_c_type(&self, id: TypeId) -> bool {
        id == TypeId::VOID || self.record(id).is_some_and(Record::is_c_type)
    }
}
