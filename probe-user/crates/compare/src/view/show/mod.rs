//! The page of `show`.

mod html;
pub mod json;
mod listing;
mod section;

use anyhow::Result;
use kcompat_kernel::Kernel;
use kcompat_report::{
    Format,
    json::KernelEntry,
    markdown::Markdown,
    text::{CAUTION, FAINT, PLAIN, STRONG, Text, letter},
};

use self::section::{Row, Section};
use crate::{
    show::{NameResult, ShowResult, Variant},
    type_diff::describe,
};

/// A page, and what its renderers need beside it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub kernels: &'a [Kernel],
    pub page: &'a ShowResult,
    /// List every change, and not a summary of them.
    pub all_changes: bool,
}

impl View<'_> {
    pub fn render(self, errors: &[String], format: Format) -> Result<String> {
        Ok(match format {
            Format::Json => kcompat_report::json::render::<KernelEntry<'_>>(
                self.kernels,
                json::Body::new(self),
                errors,
            )?,
            Format::Markdown => self.as_markdown(errors),
            Format::Text { colour } => self.as_text(colour),
            Format::Html => html::render(self, errors),
            _ => return Err(format.refusal()),
        })
    }

    fn as_text(self, colour: bool) -> String {
        let mut text = Text::new(colour);
        for item in &self.page.items {
            text.gap();
            text.line(STRONG, &title(item));
            text.gap();
            for Section { title, rows } in section::sections(self, item) {
                text.line(STRONG, &title);
                let cells = |Row {
                                 kernels,
                                 layout,
                                 size,
                                 reach,
                                 mut notes,
                             }: Row| {
                    let first = if notes.is_empty() {
                        String::new()
                    } else {
                        notes.remove(0)
                    };
                    let first = [
                        (PLAIN, kernels),
                        (CAUTION, layout),
                        (PLAIN, size),
                        (PLAIN, reach),
                        (PLAIN, first),
                    ];
                    let further = |note| {
                        [
                            String::new(),
                            String::new(),
                            String::new(),
                            String::new(),
                            note,
                        ]
                        .map(|cell| (PLAIN, cell))
                    };
                    std::iter::once(first)
                        .chain(notes.into_iter().map(further))
                        .map(Vec::from)
                };
                text.table(2, &rows.into_iter().flat_map(cells).collect::<Vec<_>>());
            }
            for (index, variant) in variants(item) {
                text.gap();
                let letter = letter(index);
                text.table(
                    0,
                    &[vec![
                        (CAUTION, letter.clone()),
                        (FAINT, self.labels(variant)),
                    ]],
                );
                for line in listing::lines(item, &variant.definition) {
                    text.line(
                        PLAIN,
                        &format!("{:indent$}{line}", "", indent = letter.len() + 2),
                    );
                }
            }
        }
        text.finish()
    }

    fn as_markdown(self, errors: &[String]) -> String {
        let mut document = Markdown::default();
        for item in &self.page.items {
            document.heading(2, &title(item));
            for Section { title, rows } in section::sections(self, item) {
                document.heading(3, &title);
                document.table(
                    &["Kernels", "Layout", "Size", "Notes"],
                    rows.into_iter().map(Row::into_cells),
                );
            }
            for (index, variant) in variants(item) {
                document.heading(3, &format!("Layout {}", letter(index)));
                document.paragraph(&format!("On {}.", self.labels(variant)));
                document.code("c", &listing::lines(item, &variant.definition));
            }
        }
        document.problems(errors);
        document.finish()
    }

    fn labels(self, variant: &Variant) -> String {
        variant
            .kernels
            .iter()
            .map(|&kernel| self.kernels[kernel].label())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// Each declaration to print, with the index of its layout.
fn variants(item: &NameResult) -> impl Iterator<Item = (usize, &Variant)> {
    let layouts = item.layouts.iter().enumerate();
    layouts.flat_map(|(index, layout)| layout.variants.iter().map(move |one| (index, one)))
}

fn title(item: &NameResult) -> String {
    match item.kind {
        Some(kind) => format!("{} {}", kind.word(), item.name),
        None => item.name.clone(),
    }
}

/// What of a kernel was searched for a name that it turned out not to have.
fn searched(kernel: &Kernel) -> String {
    let files = kernel.files();
    match files.modules.len() + files.left_out.modules.len() {
        0 => "vmlinux".to_owned(),
        modules => format!(
            "vmlinux and {}",
            kcompat_report::text::count(modules, "module")
        ),
    }
}
