//! A way into each parser, for the property tests and `cargo xtask fuzz`. None may panic or hang.

use std::sync::Arc;

use kcompat_btf::{Btf, layout::ShapeBuilder};
use kcompat_check::{Policy, Shipment, program::Object};
use kcompat_compare::{lock::Lock, show::ShowResult, view::show::ShowView};
use kcompat_kernel::{
    Cache, Config, EventList, FileData, Identity, ImportFilter, Kernel, NameFilter, SymbolFormat,
    Symbols, lookup::Query, provider,
};
use kcompat_report::{Format, View as _, baseline::Baseline};
use kcompat_trace::{Selection, summary::Summary};

/// Gives `bytes` to the parsers that `target` names, and says whether they accepted them.
pub fn run(target: &str, bytes: &[u8]) -> bool {
    match target {
        "btf" => kernels(bytes).iter().any(question),
        "archive" | "elf" | "image" => kernels(bytes).iter().any(|kernel| {
            kernel.open_all();
            kernel.problems().is_empty()
        }),
        "module" => module(bytes).is_some(),
        "text" => text(bytes),
        "object" => object(bytes),
        "shipment" => {
            let shipment = Shipment::of_bytes("input".to_owned(), bytes.to_vec().into());
            shipment.errors.is_empty()
        }
        "baseline" => Baseline::parse(bytes).is_ok_and(|known| known.to_text().is_ok()),
        "lock" => Lock::parse("input", bytes).is_ok(),
        "recording" => recording(bytes),
        #[cfg(target_os = "linux")]
        "ring" => kcompat_trace::runtime::decodes(bytes),
        _ => false,
    }
}

fn kernels(bytes: &[u8]) -> Vec<Kernel> {
    let files = provider::from_bytes(bytes).into_iter().flatten();
    files.filter_map(|files| Kernel::open(files).ok()).collect()
}

fn question(kernel: &Kernel) -> bool {
    let queries: Vec<_> = ["*", "*.*", "s.a[1]"]
        .into_iter()
        .flat_map(Query::parse)
        .collect();
    let kernels = std::slice::from_ref(kernel);
    let page = ShowResult::new(kernels, &queries);
    let view = ShowView {
        kernels,
        groups: &page.groups,
        items: &page.items,
        errors: &[],
        all_changes: false,
    };
    let _ = [Format::Json, Format::Markdown].map(|format| view.render(format));
    kcompat_trace::check(kernel, &Selection::default());
    let keep = ImportFilter {
        names: glob::Pattern::new("s*").ok().map(|glob| vec![glob]),
        ..ImportFilter::default()
    };
    let _ = kcompat_kernel::excerpt(kernel, &keep);
    page.problems.is_empty()
}

/// The first two bytes say where the vmlinux ends and the module begins.
fn module(bytes: &[u8]) -> Option<()> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (base, module) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
    let base = Arc::new(Btf::open(base.to_vec().into()).ok()?);
    let module = Btf::open_module(module.to_vec().into(), &base).ok()?;
    let mut builder = ShapeBuilder::new(&module);
    let mut definitions = module.definitions();
    definitions.try_for_each(|found| builder.definition("", found.id).ok().map(drop))
}

/// The object's own BTF, if it has any, stands in for a kernel's.
fn object(bytes: &[u8]) -> bool {
    let Ok(object) = Object::parse("input".to_owned(), bytes.to_vec().into()) else {
        return false;
    };
    let own = object
        .btf
        .as_ref()
        .map(|btf| kernels(btf.bytes()))
        .unwrap_or_default();
    let objects = [object];
    for kernel in &own {
        kcompat_check::judge(kernel, &objects, &Policy::default(), None);
    }
    true
}

fn recording(bytes: &[u8]) -> bool {
    let mut summary = Summary::default();
    let _ = summary.add("input", bytes, |_, _| Ok(()));
    let _ = [Format::Json, Format::Html].map(|format| summary.render(format));
    summary.errors.is_empty()
}

fn text(bytes: &[u8]) -> bool {
    let word = String::from_utf8_lossy(bytes);
    let _ = (Query::parse(&word), Identity::from_name(&word).label());
    let (blob, cache) = (|| bytes.to_vec().into(), &Cache::default());
    let _ = NameFilter::open(blob(), cache).map(|set| set.may_contain("a"));
    let lists = [SymbolFormat::Kallsyms, SymbolFormat::Functions]
        .map(|syntax| Symbols::open(&FileData::Ready(blob()), syntax, cache));
    let search = |list: &Symbols| list.named("a").chain(list.clones_of("a")).count();
    let found: Vec<_> = lists.iter().flatten().map(search).collect();
    !found.is_empty()
        | Config::parse(blob(), cache).is_ok()
        | EventList::parse(blob(), cache).is_ok()
}
