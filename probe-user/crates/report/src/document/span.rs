//! Text with a tone.

use crate::finding::Verdict;

/// The emphasis on some text. Markdown has none.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Caution,
    Bad,
}

impl Tone {
    /// Returns `text` in this tone.
    pub fn span(self, text: impl Into<String>) -> Span {
        Span {
            tone: self,
            text: text.into(),
        }
    }
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Skipped => Self::Faint,
            Verdict::Ok => Self::Good,
            Verdict::Warn | Verdict::Unknown => Self::Caution,
            Verdict::Fail => Self::Bad,
        }
    }
}

/// Some text in one tone.
#[derive(Clone, Debug, Default)]
pub struct Span {
    pub(crate) tone: Tone,
    pub(crate) text: String,
}

impl From<Verdict> for Span {
    fn from(verdict: Verdict) -> Self {
        Tone::from(verdict).span(verdict.name())
    }
}
