//! Keeps aya from parsing the kernel's BTF, which would take longer than all else that it does.
//!
//! The eBPF object has no CO-RE relocations, so aya needs only the ids of the functions that fentry
//! and fexit attach to. The plan has those.

use std::collections::BTreeMap;

use aya::{Btf, EbpfLoader};
use aya_obj::btf::{BtfType, Func, FuncLinkage};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::plan::hook::Hook;

/// Returns a loader that has not read the kernel's BTF. No other thread may open a file meanwhile.
///
/// aya's only constructor parses `/sys/kernel/btf/vmlinux` if it can open it, so it runs with no
/// descriptors to spare.
pub fn loader_without_btf() -> nix::Result<EbpfLoader<'static>> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // If a sandbox forbids this, the start is only slower.
    let is_lowered = setrlimit(Resource::RLIMIT_NOFILE, 0, hard).is_ok();
    let mut loader = EbpfLoader::new();
    if is_lowered {
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
    }
    loader.btf(None);
    Ok(loader)
}

/// Returns BTF that has the target of each of `hooks` at the kernel's id for it, and no other type.
pub fn of_targets<'a>(hooks: impl Iterator<Item = &'a Hook>) -> Btf {
    let targets: BTreeMap<_, _> = hooks
        .filter_map(|hook| Some((hook.btf_id?.number(), &hook.attachment.target)))
        .collect();
    let (mut btf, mut next_id) = (Btf::new(), 1);
    for (id, name) in targets {
        for _ in next_id..id {
            btf.add_type(BtfType::Unknown);
        }
        let function = Func::new(btf.add_string(name), 0, FuncLinkage::Static);
        next_id = btf.add_type(BtfType::Func(function)) + 1;
    }
    btf
}
