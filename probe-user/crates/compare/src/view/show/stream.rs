//! Writes the result of `show` while it is being found.

use std::io::Write;

use anyhow::{Result, bail};
use kcompat_kernel::Kernel;
use kcompat_report::{Format, View as _, json};
use rayon::prelude::*;
use serde::{Serialize, Serializer, ser::SerializeSeq as _};

use super::{ShowView, json::item};
use crate::show::{KernelGroup, NameResult};

/// The number of names that one thread renders at a time.
const NAMES_PER_PART: usize = 64;

/// Like [`ShowView`], for names that come in batches.
pub struct ShowStream<'a> {
    pub kernels: &'a [Kernel],
    pub groups: &'a [KernelGroup],
    /// Returns the next batch.
    pub next: &'a dyn Fn() -> Option<Vec<NameResult>>,
    /// Returns the inputs that could not be read. It is called after the last batch.
    pub errors: &'a dyn Fn() -> Vec<String>,
    pub all_changes: bool,
}

impl ShowStream<'_> {
    /// Writes what [`ShowView`] would render. A page starts with its totals, so it cannot be streamed.
    pub fn write(&self, format: Format, output: &mut dyn Write) -> Result<()> {
        match format {
            Format::Html => bail!("a page cannot be streamed"),
            Format::Json => json::write(output, self.kernels, Body { items: self }, self.errors),
            Format::Text { .. } | Format::Markdown => self.write_parts(format, output),
        }
    }

    fn write_parts(&self, format: Format, output: &mut dyn Write) -> Result<()> {
        let (kernels, groups, all_changes) = (self.kernels, self.groups, self.all_changes);
        let render = |items: &[NameResult], errors: &[String]| {
            let view = ShowView {
                kernels,
                groups,
                items,
                errors,
                all_changes,
            };
            view.render(format)
        };
        let mut separator = "";
        let mut write = |part: String| match part.as_str() {
            "" => Ok(()),
            _ => write!(output, "{}{part}", std::mem::replace(&mut separator, "\n")),
        };
        while let Some(batch) = (self.next)() {
            let parts = batch
                .par_chunks(NAMES_PER_PART)
                .map(|items| render(items, &[]));
            for part in parts.collect::<Vec<_>>() {
                write(part?)?;
            }
        }
        Ok(write(render(&[], &(self.errors)())?)?)
    }
}

#[derive(Serialize)]
struct Body<'a> {
    items: &'a ShowStream<'a>,
}

impl Serialize for ShowStream<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut items = serializer.serialize_seq(None)?;
        while let Some(batch) = (self.next)() {
            for found in &batch {
                items.serialize_element(&item(self.kernels, found))?;
            }
        }
        items.end()
    }
}
