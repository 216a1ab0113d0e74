//! The list of kernels, with the evidence that each has.

use anyhow::Result;
use kcompat_kernel::{BtfOrigin, Extent, Kernel};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    document::{Block, Document, Table, TextLayout},
    json::{self, KernelEntry},
    view::View,
    words::count,
};

const HEADER: [&str; 7] = [
    "Kernel",
    "Arch",
    "Flavour",
    "Extent",
    "Boots",
    "Module BTF",
    "Other evidence",
];

/// `kernels` adds no fields to those that every document has.
#[derive(JsonSchema, Serialize)]
pub struct Body {}

/// A kernel, and what its files include.
#[derive(JsonSchema, Serialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    kernel: KernelEntry<'a>,
    /// The name of the build, if it was downloaded, is bundled, or was imported from either.
    origin: Option<&'a str>,
    extent: Extent,
    btf_origin: BtfOrigin,
    /// Whether it is a fixture that was cut down to some names.
    excerpt: bool,
    /// Whether it has an image that `check` and `run` can boot, given QEMU.
    bootable: bool,
    /// Why it has not.
    not_bootable_because: Option<String>,
    evidence: Inventory<'a>,
}

/// The evidence and module BTF that a kernel has.
#[derive(JsonSchema, Serialize)]
struct Inventory<'a> {
    config: bool,
    kallsyms: bool,
    available_filter_functions: bool,
    available_events: bool,
    event_classes: bool,
    event_formats: bool,
    /// The modules whose BTF is available.
    modules: Vec<&'a str>,
    /// How many modules are known to have no BTF.
    modules_without_btf: usize,
    /// How many modules a fixture was made without.
    modules_left_out: usize,
}

impl<'a> Inventory<'a> {
    fn of(kernel: &'a Kernel) -> Self {
        let files = kernel.files();
        Self {
            config: kernel.config().is_some(),
            kallsyms: kernel.kallsyms().is_some(),
            available_filter_functions: kernel.traceable().is_some(),
            available_events: kernel.events().is_some(),
            event_classes: kernel.event_classes().is_some(),
            event_formats: kernel.event_formats().is_some(),
            modules: kernel
                .units()
                .iter()
                .filter_map(|unit| unit.module)
                .collect(),
            modules_without_btf: files.modules_without_btf.len(),
            modules_left_out: files.left_out.modules.len(),
        }
    }
}

impl<'a> From<&'a Kernel> for Entry<'a> {
    fn from(kernel: &'a Kernel) -> Self {
        let obstacle = kernel.boot_files().err();
        Self {
            kernel: kernel.into(),
            origin: (kernel.files().provenance.as_ref()).map(|origin| &*origin.name),
            extent: kernel.files().extent,
            btf_origin: kernel.files().btf_origin,
            excerpt: kernel.files().left_out.is_excerpt,
            bootable: obstacle.is_none(),
            not_bootable_because: obstacle.map(|reason| reason.to_string()),
            evidence: Inventory::of(kernel),
        }
    }
}

/// The result of `kernels`.
pub struct KernelsView<'a> {
    pub kernels: &'a [Kernel],
    /// The inputs that could not be read.
    pub errors: &'a [String],
}

impl View for KernelsView<'_> {
    fn document(&self) -> Document<'_> {
        let table = Table::new(TextLayout::Header, &HEADER, self.kernels.iter().map(row));
        Document {
            errors: self.errors,
            ..Document::new("kcompat kernels", [Block::Table(table)])
        }
    }

    fn json(&self) -> Result<String> {
        json::render::<Entry<'_>>(self.kernels, Body {}, self.errors)
    }
}

fn row(kernel: &Kernel) -> [String; 7] {
    let (identity, files) = (kernel.identity(), kernel.files());
    let inventory = Inventory::of(kernel);
    let extent = match files.extent {
        _ if files.left_out.is_excerpt => "excerpt",
        Extent::Running if files.is_host => "this host",
        Extent::Running => "running",
        Extent::Package => "package",
        Extent::Part => "part",
    };
    let origin = match files.btf_origin {
        BtfOrigin::Own => "",
        BtfOrigin::External => ", external BTF",
        BtfOrigin::Missing => ", no BTF",
    };
    let modules = match (
        inventory.modules.len(),
        inventory.modules_left_out + inventory.modules_without_btf,
    ) {
        (0, 0) => "none".to_owned(),
        (with_btf, 0) => count(with_btf, "module"),
        (with_btf, others) => format!("{with_btf} of {}", with_btf + others),
    };
    let others = [
        (inventory.config, "config"),
        (inventory.kallsyms, "symbols"),
        (inventory.available_filter_functions, "traceable functions"),
        (inventory.available_events, "events"),
        (inventory.event_formats, "event formats"),
    ];
    let others: Vec<_> = others
        .iter()
        .filter(|(has, _)| *has)
        .map(|&(_, name)| name)
        .collect();
    [
        kernel.label().to_owned(),
        identity.arch.map_or("?", |arch| arch.name()).to_owned(),
        identity.flavour.as_deref().unwrap_or("?").to_owned(),
        format!("{extent}{origin}"),
        if kernel.boot_files().is_ok() {
            "yes"
        } else {
            "no"
        }
        .to_owned(),
        modules,
        if others.is_empty() {
            "none".to_owned()
        } else {
            others.join(", ")
        },
    ]
}
