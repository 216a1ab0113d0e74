//! Reads a recording line by line. It may be compressed, truncated, damaged, or several in one.

use std::io::{self, BufRead, BufReader, ErrorKind, Read as _};

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_kernel::{archive::decompress, text};

use super::{
    encoder::Processes,
    record::{Record, SCHEMA},
};

/// A read of the largest perf group takes about a hundredth of this.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// One line of the input.
#[expect(clippy::large_enum_variant, reason = "nearly every line is a record")]
pub enum Line<'a> {
    Record(Record<'a>),
    /// A blank line, a record that is not parsed, or the truncated last line.
    Ignored,
    Damaged {
        /// Whether it was a `start` record, so that the records after it are of another recording.
        is_start: bool,
    },
}

/// The problems of an input that was readable nonetheless.
#[derive(Default)]
pub struct Flaws {
    /// The number of the line in which a recording is truncated.
    pub truncated_at: Option<u64>,
    /// What is wrong with the first damaged line.
    pub first_damage: Option<String>,
    pub damaged_lines: u64,
}

pub struct Reader<'a> {
    input: Box<dyn BufRead + 'a>,
    buffer: Vec<u8>,
    line_number: u64,
    has_records: bool,
    /// Whether compressed input has ended in the middle of its stream.
    is_exhausted: bool,
    processes: Processes,
    pub flaws: Flaws,
}

#[derive(Debug, thiserror::Error)]
enum ParseError {
    #[error("the record stops short")]
    Truncated,
    #[error("expected a JSON object")]
    NotAnObject,
    /// The line number that serde_json gives is always 1.
    #[error("{}", .0.to_string().replace(" line 1 column", " column"))]
    Invalid(serde_json::Error),
}

impl<'a> Reader<'a> {
    pub fn new(input: impl io::Read + 'a) -> Result<Self> {
        let input = text::reader(decompress(input)?);
        Ok(Self {
            input: Box::new(BufReader::with_capacity(1 << 16, input)),
            buffer: Vec::new(),
            line_number: 0,
            has_records: false,
            is_exhausted: false,
            processes: Processes::default(),
            flaws: Flaws::default(),
        })
    }

    /// Returns the next line, or `None` at the end of the input.
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        if !self.fill_buffer()? {
            ensure!(
                self.has_records || self.flaws.truncated_at.is_some(),
                "it is empty"
            );
            return Ok(None);
        }
        // `cat` leaves the byte-order mark of each later file at the start of a line.
        let line = self.buffer.strip_prefix("\u{feff}".as_bytes());
        let (number, line) = (self.line_number, line.unwrap_or(&self.buffer).trim_ascii());
        if line.is_empty() {
            return Ok(Some(Line::Ignored));
        }
        let mut parsed = parse(line);
        if parsed.is_err()
            && let Some(start) = appended_start(line)
        {
            parsed = parse(start);
            self.flaws.truncated_at = Some(number);
        }
        let error = match parsed {
            Ok(Some(Record::Start(start))) if start.schema > SCHEMA => bail!(
                "line {number}: this kcompat reads version {SCHEMA}, and not {}; upgrade kcompat",
                start.schema
            ),
            Ok(mut record) => {
                self.has_records = true;
                if let Some(record) = &mut record {
                    self.processes.resolve(record);
                }
                return Ok(Some(record.map_or(Line::Ignored, Line::Record)));
            }
            Err(error) => error,
        };

        let has_newline = self.buffer.ends_with(b"\n");
        let stops_short = matches!(error, ParseError::Truncated)
            && (!has_newline || self.input.fill_buf().is_ok_and(<[u8]>::is_empty));
        // After a crash, a file system can fill the end of a file with zeros.
        let ends_in_zeros = self.has_records && !has_newline && line.ends_with(b"\0");
        if stops_short || ends_in_zeros {
            self.flaws.truncated_at = Some(number);
            return Ok(Some(Line::Ignored));
        }
        ensure!(
            self.has_records,
            "it is not a recording: line {number}: {error}"
        );
        (self.flaws.first_damage).get_or_insert_with(|| format!("line {number}: {error}"));
        self.flaws.damaged_lines += 1;
        let is_start = memchr::memmem::find(line, br#""start""#).is_some();
        if is_start {
            self.processes = Processes::default();
        }
        Ok(Some(Line::Damaged { is_start }))
    }

    /// Reads the next line into the buffer. Returns false at the end of the input.
    fn fill_buffer(&mut self) -> Result<bool> {
        if self.is_exhausted {
            return Ok(false);
        }
        self.buffer.clear();
        self.line_number += 1;
        let number = self.line_number;
        // A file that is truncated under a writer that does not append begins with a hole.
        while number == 1
            && let Ok(bytes @ [0, ..]) = self.input.fill_buf()
        {
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            self.input.consume(zeros);
        }
        let mut input = self.input.by_ref().take(MAX_LINE_BYTES);
        match input.read_until(b'\n', &mut self.buffer) {
            Ok(len) if len as u64 == MAX_LINE_BYTES => {
                bail!("line {number} is too long for a record")
            }
            Ok(len) => Ok(len > 0),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.is_exhausted = true;
                self.flaws.truncated_at = Some(number);
                Ok(true)
            }
            Err(error) => Err(error).with_context(|| format!("line {number}")),
        }
    }
}

fn parse(line: &[u8]) -> Result<Option<Record<'_>>, ParseError> {
    if !line.starts_with(b"{") {
        return Err(ParseError::NotAnObject);
    }
    Record::parse(line).map_err(|error| {
        if error.is_eof() {
            ParseError::Truncated
        } else {
            ParseError::Invalid(error)
        }
    })
}

/// Returns the `start` record that `cat` has appended to the last line of a truncated recording.
fn appended_start(line: &[u8]) -> Option<&[u8]> {
    let tag = memchr::memmem::rfind(line, br#""type":"start""#)?;
    let brace = memchr::memrchr(b'{', &line[..tag])?;
    (brace > 0).then(|| &line[brace..])
}
