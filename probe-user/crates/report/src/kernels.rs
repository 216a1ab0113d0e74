//! The list of kernels, with the evidence that each has.

use anyhow::Result;
use kcompat_kernel::{BtfOrigin, Extent, Kernel};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    Format,
    json::{self, KernelEntry},
    markdown::Markdown,
    text::{PLAIN, STRONG, Text},
    words::count,
};

const HEADER: [&str; 6] = [
    "Kernel",
    "Arch",
    "Flavour",
    "Extent",
    "Module BTF",
    "Other evidence",
];

#[derive(JsonSchema, Serialize)]
pub struct Body {}

#[derive(JsonSchema, Serialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    kernel: KernelEntry<'a>,
    extent: Extent,
    btf_origin: BtfOrigin,
    /// Whether it is a fixture that was cut down to some names.
    excerpt: bool,
    evidence: Held<'a>,
}

/// What is known of a kernel beyond the vmlinux's types.
#[derive(JsonSchema, Serialize)]
struct Held<'a> {
    config: bool,
    kallsyms: bool,
    available_filter_functions: bool,
    available_events: bool,
    event_classes: bool,
    event_formats: bool,
    /// The modules whose BTF is at hand.
    modules: Vec<&'a str>,
    /// How many modules are known to have no BTF.
    modules_without_btf: usize,
    /// How many modules a fixture was made without.
    modules_left_out: usize,
}

impl<'a> Held<'a> {
    fn by(kernel: &'a Kernel) -> Self {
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
        Self {
            kernel: kernel.into(),
            extent: kernel.files().extent,
            btf_origin: kernel.files().btf_origin,
            excerpt: kernel.files().left_out.is_excerpt,
            evidence: Held::by(kernel),
        }
    }
}

pub fn render(kernels: &[Kernel], errors: &[String], format: Format) -> Result<String> {
    let rows = kernels.iter().map(row);
    Ok(match format {
        Format::Json => json::render::<Entry<'_>>(kernels, Body {}, errors)?,
        Format::Markdown => {
            let mut document = Markdown::default();
            document.table(&HEADER, rows);
            document.problems(errors);
            document.finish()
        }
        Format::Html | Format::Junit | Format::Sarif | Format::Csv => return Err(format.refusal()),
        Format::Text { colour } => {
            let header = HEADER
                .iter()
                .map(|title| (STRONG, title.to_uppercase()))
                .collect();
            let rows = rows.map(|row| row.into_iter().map(|cell| (PLAIN, cell)).collect());
            let mut text = Text::new(colour);
            text.table(0, &std::iter::once(header).chain(rows).collect::<Vec<_>>());
            text.finish()
        }
    })
}

fn row(kernel: &Kernel) -> Vec<String> {
    let (identity, files, held) = (kernel.identity(), kernel.files(), Held::by(kernel));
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
        held.modules.len(),
        held.modules_left_out + held.modules_without_btf,
    ) {
        (0, 0) => "none".to_owned(),
        (at_hand, 0) => count(at_hand, "module"),
        (at_hand, others) => format!("{at_hand} of {}", at_hand + others),
    };
    let others = [
        (held.config, "config"),
        (held.kallsyms, "symbols"),
        (held.available_filter_functions, "traceable functions"),
        (held.available_events, "events"),
        (held.event_formats, "event formats"),
    ];
    let others: Vec<_> = others
        .iter()
        .filter(|(has, _)| *has)
        .map(|&(_, name)| name)
        .collect();
    vec![
        kernel.label().to_owned(),
        identity.arch.map_or("?", |arch| arch.name()).to_owned(),
        identity.flavour.as_deref().unwrap_or("?").to_owned(),
        format!("{extent}{origin}"),
        modules,
        if others.is_empty() {
            "none".to_owned()
        } else {
            others.join(", ")
        },
    ]
}
