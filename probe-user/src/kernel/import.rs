//! Making a fixture of a kernel.

use anyhow::Result;

use super::Kernel;
use crate::source::{Data, Evidence, fixture};

/// The fixture of `kernel`, with the modules that `keep` accepts.
///
/// It records which names the other modules define, so that those read as unknown and every other
/// name can still be called absent.
pub fn to_fixture(kernel: &Kernel, keep: impl Fn(&str) -> bool) -> Result<Vec<u8>> {
    kernel.open_all();
    if let Some(problem) = kernel.problems().into_iter().next() {
        return Err(problem.context(format!("{} was not imported", kernel.label())));
    }
    let mut files = kernel.files.clone();
    files.modules.retain(|name, _| keep(name));

    let mut dropped = kernel.units();
    dropped.retain(|unit| unit.module.is_some_and(|name| !keep(name)));
    let names = dropped
        .iter()
        .flat_map(|unit| unit.btf.definitions())
        .map(|found| found.name);
    files.left_out.names = files.left_out.names.with(names);
    files.left_out.modules.extend(
        dropped
            .iter()
            .filter_map(|unit| unit.module)
            .map(str::to_owned),
    );

    // Fixtures get committed and shared, and addresses would give away the machine's KASLR offset.
    if let Some(kallsyms) = kernel.kallsyms() {
        let list = kallsyms.without_addresses().into_bytes();
        files
            .evidence
            .insert(Evidence::Kallsyms, Data::Ready(list.into()));
    }
    fixture::encode(&files, kernel.label())
}
