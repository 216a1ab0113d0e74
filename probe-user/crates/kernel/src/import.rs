//! Saves a kernel, or the selected parts of one, as a fixture.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use glob::Pattern;
use kcompat_btf::{Btf, NamedType};
use rayon::prelude::*;

use crate::{
    boot::BootFiles,
    evidence::{Evidence, FileData, Symbol},
    fixture::{BootContents, Fixture, ModuleContents},
    kernel::{
        Kernel,
        files::{BtfOrigin, KernelFiles},
    },
    tracepoint,
};

/// The modules and the names that a fixture keeps. `None` keeps all.
#[derive(Clone, Debug, Default)]
pub struct ImportFilter {
    pub modules: Option<Vec<Pattern>>,
    pub names: Option<Vec<Pattern>>,
    /// Whether to keep the boot image too, and the `.ko` files of the modules that `modules` names.
    pub image: bool,
}

impl ImportFilter {
    /// Returns the patterns that match nothing in any of `kernels`.
    pub fn unmatched(&self, kernels: &[Kernel]) -> Self {
        let unmatched = |globs: &[Pattern], matches: fn(&Self, &Kernel, &Pattern) -> bool| {
            let is_matched = |glob| {
                kernels
                    .par_iter()
                    .any(|kernel| kernel.visit(|kernel| matches(self, kernel, glob)))
            };
            globs
                .iter()
                .filter(|glob| !is_matched(glob))
                .cloned()
                .collect()
        };
        Self {
            modules: self
                .modules
                .as_deref()
                .map(|globs| unmatched(globs, Self::matches_any_module)),
            names: self
                .names
                .as_deref()
                .map(|globs| unmatched(globs, Self::matches_any_name)),
            image: self.image,
        }
    }

    fn matches_any_module(&self, kernel: &Kernel, glob: &Pattern) -> bool {
        let files = kernel.files();
        let mut names = files.modules.keys().chain(files.modules_without_btf.iter());
        names.any(|name| matches_module(glob, name))
    }

    /// Whether `glob` matches a type, a symbol or an event outside the modules that are dropped.
    fn matches_any_name(&self, kernel: &Kernel, glob: &Pattern) -> bool {
        let matches_type = |found: NamedType<'_>| {
            let name = String::from_utf8_lossy(found.name);
            glob.matches(&name)
                || tracepoint::owner_of(&name).is_some_and(|event| glob.matches(event))
        };
        let matches_symbol = |symbol: Symbol<'_>| {
            self.keeps_unit(symbol.module)
                && !is_internal_label(&symbol)
                && glob.matches(symbol.stem())
        };
        let mut units = kernel
            .units()
            .into_iter()
            .filter(|unit| self.keeps_unit(unit.module));
        let mut symbols = [kernel.kallsyms(), kernel.traceable()]
            .into_iter()
            .flatten();
        let mut events = [kernel.events(), kernel.event_classes()]
            .into_iter()
            .flatten();
        units.any(|unit| unit.btf.definitions().any(matches_type))
            || symbols.any(|list| list.all().any(matches_symbol))
            || events.any(|list| list.all().any(|(_, event)| glob.matches(event)))
    }

    /// `module` is `None` for vmlinux, which is always kept.
    fn keeps_unit(&self, module: Option<&str>) -> bool {
        module
            .zip(self.modules.as_ref())
            .is_none_or(|(name, globs)| globs.iter().any(|glob| matches_module(glob, name)))
    }

    fn keeps_name(&self, name: &str) -> bool {
        self.names
            .as_ref()
            .is_none_or(|globs| globs.iter().any(|glob| glob.matches(name)))
    }

    /// A function is kept with the compiler's clones of it.
    fn keeps_symbol(&self, symbol: &Symbol<'_>) -> bool {
        self.keeps_unit(symbol.module) && self.keeps_name(symbol.stem())
    }
}

/// As for `modprobe`, `-` and `_` are the same in a module's name, except in a range such as `[0-9]`.
fn matches_module(glob: &Pattern, name: &str) -> bool {
    let mut in_brackets = false;
    let underscored = glob.as_str().chars().map(|letter| {
        in_brackets = (in_brackets || letter == '[') && letter != ']';
        if letter == '-' && !in_brackets {
            '_'
        } else {
            letter
        }
    });
    glob.matches(name)
        || (glob.as_str().contains('-')
            && Pattern::new(&underscored.collect::<String>()).is_ok_and(|glob| glob.matches(name)))
}

/// Whether `symbol` is a label that no program can name. A third of all symbols are.
fn is_internal_label(symbol: &Symbol<'_>) -> bool {
    ["__pfx_", "__ksymtab_", "__kstrtab"]
        .iter()
        .any(|prefix| symbol.name.starts_with(prefix))
        || (!symbol.is_function() && symbol.name.contains('.'))
}

/// Returns a fixture with the parts of `kernel` that `filter` keeps.
pub fn to_fixture(kernel: &Kernel, filter: &ImportFilter) -> Result<Fixture> {
    let label = kernel.label();
    if !filter.image {
        return Fixture::new(&excerpt(kernel, filter)?, label, None);
    }
    let failure = || format!("{label} was not imported with --image");
    let files = kernel.boot_files().with_context(failure)?;
    let boot = boot_contents(&files, filter).with_context(failure)?;
    Fixture::new(&excerpt(kernel, filter)?, label, Some(&boot))
}

/// Reads the image, and the modules that `filter` names with their dependencies. A distribution's
/// modules come to ten times its image, so none is kept unless it is named.
fn boot_contents<'a>(files: &'a BootFiles<'_>, filter: &ImportFilter) -> Result<BootContents<'a>> {
    let is_named = |name: &&str| filter.modules.is_some() && filter.keeps_unit(Some(name));
    let names: Vec<_> = files.module_names().filter(is_named).collect();
    let modules = files.modules(&names)?.into_iter().map(|module| {
        let (bytes, modinfo) = (module.bytes, module.modinfo);
        (module.name, ModuleContents { bytes, modinfo })
    });
    Ok(BootContents {
        image: files.original_image()?.into(),
        modules: modules.collect(),
        builtin: files.builtin_modules(),
    })
}

/// Returns the parts of `kernel`'s files that `filter` keeps.
///
/// The result records which names were left out, so that those are unknown and every other missing
/// name is still absent.
pub fn excerpt(kernel: &Kernel, filter: &ImportFilter) -> Result<KernelFiles> {
    kernel.open_all();
    if let Some(problem) = kernel.problems().into_iter().next() {
        return Err(problem.context(format!("{} was not imported", kernel.label())));
    }
    let mut files = kernel.files().clone();
    let dropped = files
        .modules
        .extract_if(.., |name, _| !filter.keeps_unit(Some(name)));
    files.left_out.modules.extend(dropped.map(|(name, _)| name));

    let mut left_out = Vec::new();
    for unit in kernel.units() {
        let is_kept = filter.keeps_unit(unit.module);
        let names = unit.btf.definitions().map(|found| found.name);
        left_out.extend(
            names.filter(|name| !is_kept || !filter.keeps_name(&String::from_utf8_lossy(name))),
        );
    }
    // The lists are always rewritten: fixtures get committed and shared, and addresses would give
    // away the machine's KASLR offset.
    for (evidence, list) in [
        (Evidence::Kallsyms, kernel.kallsyms()),
        (Evidence::AvailableFilterFunctions, kernel.traceable()),
    ] {
        let Some(list) = list else { continue };
        let (kept, dropped): (Vec<_>, Vec<_>) = list
            .all()
            .filter(|symbol| !is_internal_label(symbol))
            .partition(|symbol| filter.keeps_symbol(symbol));
        let dropped_functions = dropped.into_iter().filter(Symbol::is_function);
        left_out.extend(dropped_functions.map(|symbol| symbol.stem().as_bytes()));
        replace_evidence(&mut files, evidence, list.text_of(&kept));
    }
    if filter.names.is_some() {
        files.evidence.remove(&Evidence::BpfRules);
    } else if kernel.bpf_rules().is_none() {
        replace_evidence(&mut files, Evidence::BpfRules, kernel.aliases_by_address());
    }
    if let Some(formats) = kernel.event_formats() {
        let kept = formats
            .lines()
            .filter(|(event, _)| filter.keeps_name(event));
        let text = kept.flat_map(|(_, line)| [line, "\n"]).collect();
        replace_evidence(&mut files, Evidence::EventFormats, text);
    }
    files.left_out.names = files.left_out.names.with(left_out);
    files.left_out.is_excerpt |= filter.names.is_some();
    if filter.names.is_some() && files.btf_origin != BtfOrigin::Missing {
        subset_btf(kernel, filter, &mut files)?;
    }
    Ok(files)
}

/// An empty file would be an error when it is read, so it is removed.
fn replace_evidence(files: &mut KernelFiles, evidence: Evidence, text: String) {
    if text.is_empty() {
        files.evidence.remove(&evidence);
    } else {
        files.evidence.insert(evidence, text.into());
    }
}

/// Cuts the BTF in `files` down to the names that `filter` keeps.
fn subset_btf(kernel: &Kernel, filter: &ImportFilter, files: &mut KernelFiles) -> Result<()> {
    let records: BTreeSet<_> = kernel
        .event_classes()
        .into_iter()
        .flat_map(|list| list.all())
        .filter(|(_, event)| filter.keeps_name(event))
        .map(|(class, _)| tracepoint::record_of(class))
        .collect();
    let is_root = |found: &NamedType<'_>| {
        let name = String::from_utf8_lossy(found.name);
        filter.keeps_name(&name)
            || tracepoint::owner_of(&name).is_some_and(|event| filter.keeps_name(event))
            || records.contains(&*name)
    };
    let roots = |btf: &Btf| {
        btf.definitions()
            .filter(is_root)
            .map(|found| found.id)
            .collect()
    };

    let names: Vec<_> = files.modules.keys().cloned().collect();
    let modules: Vec<_> = names
        .iter()
        .filter_map(|name| Some(kernel.module(name)?.btf))
        .collect();
    let (vmlinux, modules) = kernel.vmlinux().btf.subset(&modules, roots)?;
    files.vmlinux = vmlinux.into();
    for (name, btf) in names.into_iter().zip(modules) {
        if let Some(btf) = btf {
            files.modules.insert(name, FileData::Ready(btf.into()));
        } else {
            files.modules.remove(&name);
            files.left_out.modules.insert(name);
        }
    }
    Ok(())
}
