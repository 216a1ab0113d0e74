//! From a file's bytes to its lines, however it was saved and wherever it was cut.

use std::io::{BufRead, BufReader, ErrorKind, Read};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use kcompat_kernel::{archive::decompress, text};
use serde::Deserialize;

use super::line::{KNOWN, Line};
use crate::runtime::SCHEMA;

/// A perf group of the largest size takes about a hundredth of this.
const LONGEST_LINE: u64 = 16 << 20;
const START: &[u8] = br#""type":"start""#;

/// What was wrong with a recording that could be read all the same.
#[derive(Default)]
pub struct Flaws {
    /// The number of the line in which it ends.
    pub cut: Option<u64>,
    /// The first line that is damaged, and how many are.
    pub damage: Option<(anyhow::Error, u64)>,
}

/// Hands `accept` each record of a known type, and `None` for a line that is damaged.
pub fn for_each_line(
    input: impl Read,
    mut accept: impl FnMut(Option<&Line<'_>>) -> Result<()>,
) -> Result<Flaws> {
    let mut input = BufReader::with_capacity(1 << 16, text::reader(decompress(input)?));
    let (mut flaws, mut bytes, mut has_records) = (Flaws::default(), Vec::new(), false);
    for number in 1u64.. {
        bytes.clear();
        let is_cut = match input
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut bytes)
        {
            Ok(0) => break,
            Ok(len) if len as u64 == LONGEST_LINE => {
                bail!("line {number} is too long for a record")
            }
            Ok(_) => false,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => true,
            Err(error) => return Err(error).with_context(|| format!("line {number}")),
        };
        let text = bytes.trim_ascii();
        let mut parsed = (!text.is_empty()).then(|| parse(text));
        // `cat` puts the next recording on the line in which one was cut.
        if matches!(parsed, Some(Err(_)))
            && let Some(at) = memchr::memmem::rfind(text, START)
                .and_then(|at| memchr::memrchr(b'{', &text[..at]))
                .filter(|&at| at > 0)
        {
            (parsed, flaws.cut) = (Some(parse(&text[at..])), Some(number));
        }
        match parsed {
            None => {}
            Some(Ok(line)) => {
                has_records = true;
                if let Some(schema) = line
                    .as_ref()
                    .and_then(|line| line.schema)
                    .filter(|&schema| schema > SCHEMA)
                {
                    bail!(
                        "line {number}: this kcompat reads version {SCHEMA}, and not {schema}; upgrade kcompat"
                    );
                }
                line.iter().try_for_each(|line| accept(Some(line)))?;
            }
            Some(Err(Unread::Short))
                if !bytes.ends_with(b"\n") || input.fill_buf().is_ok_and(<[u8]>::is_empty) =>
            {
                flaws.cut = Some(number)
            }
            Some(Err(_)) if has_records && !bytes.ends_with(b"\n") && text.ends_with(b"\0") => {
                flaws.cut = Some(number)
            }
            Some(Err(why)) => {
                ensure!(has_records, "it is no recording: line {number}: {why}");
                accept(None)?;
                flaws
                    .damage
                    .get_or_insert_with(|| (anyhow!("line {number}: {why}"), 0))
                    .1 += 1;
            }
        }
        if is_cut {
            flaws.cut = Some(number);
            break;
        }
    }
    ensure!(has_records || flaws.cut.is_some(), "it is empty");
    Ok(flaws)
}

enum Unread {
    Short,
    Wrong(String),
}

impl std::fmt::Display for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Short => "the record stops short",
            Self::Wrong(why) => why,
        })
    }
}

/// `None` for a record of a type that is not known, whatever its fields hold.
fn parse(text: &[u8]) -> Result<Option<Line<'_>>, Unread> {
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }
    let wrong = |why: &str| Err(Unread::Wrong(why.to_owned()));
    if !text.starts_with(b"{") {
        return wrong("expected a JSON object");
    }
    match serde_json::from_slice::<Line<'_>>(text) {
        Ok(line) if line.kind.is_empty() => wrong("the record has no type"),
        Ok(line) => Ok(KNOWN.contains(&&*line.kind).then_some(line)),
        Err(error) if error.is_eof() => Err(Unread::Short),
        Err(_)
            if serde_json::from_slice(text)
                .is_ok_and(|typed: Typed| !KNOWN.contains(&typed.r#type.as_str())) =>
        {
            Ok(None)
        }
        Err(error) => wrong(&error.to_string().replace(" line 1 column", " column")),
    }
}
