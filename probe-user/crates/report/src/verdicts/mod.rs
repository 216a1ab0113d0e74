//! The results of `check`, in the common formats and in those for CI.

mod causes;
pub mod json;
mod junit;
mod sarif;
mod sources;
mod support;
mod view;

use anyhow::Result;

pub use self::view::CheckView;
use crate::view::{Format, View as _};

/// An output format of `check`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CheckFormat {
    Common(Format),
    Junit,
    Sarif,
}

/// Returns `view` in `format`.
pub fn render(view: &CheckView<'_>, format: CheckFormat) -> Result<String> {
    match format {
        // A page folds and filters, so it has room for everything.
        CheckFormat::Common(Format::Html) => {
            let lists_all = true;
            CheckView { lists_all, ..*view }.render(Format::Html)
        }
        CheckFormat::Common(format) => view.render(format),
        CheckFormat::Junit => junit::render(view),
        CheckFormat::Sarif => sarif::render(view),
    }
}
