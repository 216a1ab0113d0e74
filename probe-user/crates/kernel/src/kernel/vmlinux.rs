//! Opens a vmlinux's BTF through the index that the cache has for it.

use std::slice;

use anyhow::{Context as _, Result};
use kcompat_btf::{Btf, blob::Blob};

use crate::{cache::Cache, content_id::ContentId};

/// Returns the BTF, and the hash of its bytes if the index has that. The hash comes first there.
pub fn open(bytes: &Blob, cache: &Cache) -> Result<(Btf, Option<ContentId>)> {
    let source = bytes.clone();
    let make = move || {
        let (id, index) = rayon::join(
            || ContentId::of(&source),
            || {
                let mut index = vec![0; size_of::<ContentId>()];
                Btf::open(source.clone())?.write_index(&mut index);
                anyhow::Ok(index)
            },
        );
        let mut index = index?;
        index[..size_of::<ContentId>()].copy_from_slice(&id.to_bytes());
        Ok(index)
    };
    let Some(stored) = cache.derive("vmlinux", slice::from_ref(bytes), make) else {
        return Ok((Btf::open(bytes.clone())?, None));
    };
    let parts = stored?.divide(size_of::<ContentId>());
    let (id, index) = parts.context("the index of the BTF is cut short")?;
    let id = ContentId::from_bytes((*id).try_into()?);
    Ok((Btf::open_indexed(bytes.clone(), &index)?, Some(id)))
}
