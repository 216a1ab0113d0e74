//! Making a fixture of a kernel.

use std::collections::BTreeSet;

use anyhow::Result;
use glob::Pattern;
use kcompat_btf::{Btf, NamedType};
use rayon::prelude::*;

use crate::{
    Kernel, Symbol,
    source::{BtfOrigin, Evidence, FileData, KernelFiles, fixture},
    tracepoint,
};

/// What a fixture keeps. `None` stands for all.
#[derive(Clone, Debug, Default)]
pub struct ImportFilter {
    pub modules: Option<Vec<Pattern>>,
    pub names: Option<Vec<Pattern>>,
}

/// As for `modprobe`, `-` and `_` are the same in a module's name, except in a range such as `[0-9]`.
fn matches_module(glob: &Pattern, name: &str) -> bool {
    let mut in_brackets = false;
    let letters = glob.as_str().chars().map(|letter| {
        in_brackets = (in_brackets || letter == '[') && letter != ']';
        if letter == '-' && !in_brackets {
            '_'
        } else {
            letter
        }
    });
    glob.matches(name)
        || (glob.as_str().contains('-')
            && Pattern::new(&letters.collect::<String>()).is_ok_and(|glob| glob.matches(name)))
}

impl ImportFilter {
    /// Those of its patterns that keep nothing of any of `kernels`.
    pub fn unmatched(&self, kernels: &[Kernel]) -> Self {
        let unmatched =
            |globs: &[Pattern], matches: &(dyn Fn(&Kernel, &Pattern) -> bool + Sync)| {
                let is_matched = |glob| {
                    (kernels.par_iter()).any(|kernel| kernel.visit(|kernel| matches(kernel, glob)))
                };
                globs
                    .iter()
                    .filter(|glob| !is_matched(glob))
                    .cloned()
                    .collect()
            };
        let has_module = |kernel: &Kernel, glob: &Pattern| {
            let files = &kernel.files;
            let mut names = files.modules.keys().chain(&files.modules_without_btf);
            names.any(|name| matches_module(glob, name))
        };
        let has_name = |kernel: &Kernel, glob: &Pattern| self.keeps_any_name(kernel, glob);
        Self {
            modules: (self.modules.as_deref()).map(|globs| unmatched(globs, &has_module)),
            names: (self.names.as_deref()).map(|globs| unmatched(globs, &has_name)),
        }
    }

    fn keeps_any_name(&self, kernel: &Kernel, glob: &Pattern) -> bool {
        let is_kept = |module: Option<&str>| module.is_none_or(|name| self.has_module(name));
        let is_type = |found: NamedType<'_>| {
            let name = String::from_utf8_lossy(found.name);
            glob.matches(&name) || tracepoint::owner_of(&name).is_some_and(|one| glob.matches(one))
        };
        let mut units = kernel
            .units()
            .into_iter()
            .filter(|unit| is_kept(unit.module));
        let mut symbols = [kernel.kallsyms(), kernel.traceable()]
            .into_iter()
            .flatten();
        let mut events = [kernel.events(), kernel.event_classes()]
            .into_iter()
            .flatten();
        units.any(|unit| unit.btf.definitions().any(is_type))
            || symbols.any(|list| {
                (list.all())
                    .any(|one| is_kept(one.module) && !is_label(&one) && glob.matches(one.stem()))
            })
            || events.any(|list| list.all().any(|(_, event)| glob.matches(event)))
    }

    fn has_module(&self, name: &str) -> bool {
        (self.modules.as_ref())
            .is_none_or(|globs| globs.iter().any(|glob| matches_module(glob, name)))
    }

    fn has_name(&self, name: &str) -> bool {
        (self.names.as_ref()).is_none_or(|globs| globs.iter().any(|glob| glob.matches(name)))
    }

    /// A function is kept with the compiler's copies of it.
    fn has_symbol(&self, symbol: &Symbol<'_>) -> bool {
        symbol.module.is_none_or(|module| self.has_module(module)) && self.has_name(symbol.stem())
    }
}

/// Whether it is one of the labels that no program can name, which are a third of all symbols.
fn is_label(symbol: &Symbol<'_>) -> bool {
    let starts = ["__pfx_", "__ksymtab_", "__kstrtab"];
    starts.iter().any(|start| symbol.name.starts_with(start))
        || (!symbol.is_function() && symbol.name.contains('.'))
}

/// The fixture of `kernel`.
pub fn to_fixture(kernel: &Kernel, keep: &ImportFilter) -> Result<Vec<u8>> {
    fixture::encode(&excerpt(kernel, keep)?, kernel.label())
}

/// The files of `kernel`, less what is not to be kept.
///
/// It records which names were left out, so that those read as unknown and every other name can
/// still be called absent.
pub fn excerpt(kernel: &Kernel, keep: &ImportFilter) -> Result<KernelFiles> {
    kernel.open_all();
    if let Some(problem) = kernel.problems().into_iter().next() {
        return Err(problem.context(format!("{} was not imported", kernel.label())));
    }
    let mut files = KernelFiles::clone(&kernel.files);
    let dropped = files
        .modules
        .extract_if(.., |name, _| !keep.has_module(name));
    files.left_out.modules.extend(dropped.map(|(name, _)| name));

    let mut gone = Vec::new();
    for unit in kernel.units() {
        let is_kept = unit.module.is_none_or(|name| keep.has_module(name));
        let names = unit.btf.definitions().map(|found| found.name);
        gone.extend(
            names.filter(|name| !is_kept || !keep.has_name(&String::from_utf8_lossy(name))),
        );
    }
    // Fixtures get committed and shared, and addresses would give away the machine's KASLR offset.
    for (evidence, list) in [
        (Evidence::Kallsyms, kernel.kallsyms()),
        (Evidence::AvailableFilterFunctions, kernel.traceable()),
    ] {
        let Some(list) = list else { continue };
        let (kept, others): (Vec<_>, Vec<_>) = list
            .all()
            .filter(|one| !is_label(one))
            .partition(|one| keep.has_symbol(one));
        gone.extend(
            others
                .iter()
                .filter(|one| one.is_function())
                .map(|one| one.stem().as_bytes()),
        );
        if kept.is_empty() {
            files.evidence.remove(&evidence);
        } else {
            let text = list.text_of(&kept).into_bytes();
            files
                .evidence
                .insert(evidence, FileData::Ready(text.into()));
        }
    }
    if let Some(formats) = kernel.event_formats() {
        let kept = formats.lines().filter(|(event, _)| keep.has_name(event));
        let text: String = kept.flat_map(|(_, line)| [line, "\n"]).collect();
        files.evidence.remove(&Evidence::EventFormats);
        if !text.is_empty() {
            let text = FileData::Ready(text.into_bytes().into());
            files.evidence.insert(Evidence::EventFormats, text);
        }
    }
    files.left_out.names = files.left_out.names.with(gone);
    files.left_out.is_excerpt |= keep.names.is_some();
    if keep.names.is_some() && files.btf_origin != BtfOrigin::Missing {
        cut_types(kernel, keep, &mut files)?;
    }
    Ok(files)
}

fn cut_types(kernel: &Kernel, keep: &ImportFilter, files: &mut KernelFiles) -> Result<()> {
    let events = kernel
        .event_classes()
        .into_iter()
        .flat_map(|list| list.all());
    let classes: BTreeSet<_> = (events.filter(|(_, event)| keep.has_name(event)))
        .map(|(class, _)| tracepoint::record_of(class))
        .collect();
    let is_root = |found: &NamedType<'_>| {
        let name = String::from_utf8_lossy(found.name);
        keep.has_name(&name)
            || tracepoint::owner_of(&name).is_some_and(|event| keep.has_name(event))
            || classes.contains(&*name)
    };
    let roots = |btf: &Btf| {
        btf.definitions()
            .filter(is_root)
            .map(|found| found.id)
            .collect()
    };

    let names: Vec<_> = files.modules.keys().cloned().collect();
    let units = names.iter().filter_map(|name| kernel.module(name));
    let (vmlinux, modules) =
        (kernel.vmlinux).subset(&units.map(|unit| unit.btf).collect::<Vec<_>>(), roots)?;
    files.vmlinux = vmlinux.into();
    for (name, types) in names.into_iter().zip(modules) {
        if let Some(types) = types {
            files.modules.insert(name, FileData::Ready(types.into()));
        } else {
            files.modules.remove(&name);
            files.left_out.modules.insert(name);
        }
    }
    Ok(())
}
