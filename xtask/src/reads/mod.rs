//! Holding a recording against what `uverbs-reader` itself got.

mod parse;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};

pub use self::parse::{parse_reader, parse_recording};

/// How many values, and how many differing calls, a message shows.
const SHOWN_VALUES: usize = 2;
const SHOWN_DIFFERENCES: usize = 10;

/// One read call, in the terms that the reader and the recording share.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Read {
    /// The process that read.
    pub pid: u32,
    /// The thread that read.
    pub tid: u32,
    /// The thread's name.
    pub comm: String,
    /// The RDMA device; a recording may not know it.
    pub device: Option<String>,
    /// The call's flags; a recording may not know them.
    pub flags: Option<u64>,
    /// The errno's name, if the call failed.
    pub error: Option<String>,
    /// What the call put in the reader's buffer.
    pub values: Vec<u64>,
}

/// A thread's nth call according to each side. A side that has no such call is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    /// The reader's own account.
    pub reader: Option<&'a Read>,
    /// The recording's.
    pub recorded: Option<&'a Read>,
}

impl Pair<'_> {
    /// Whether both sides have the call, alike in every field.
    pub fn agrees(&self) -> bool {
        self.reader == self.recorded
    }
}

/// Pairs each thread's calls in order. The order between threads does not count.
pub fn pair<'a>(reader: &'a [Read], recorded: &'a [Read]) -> Vec<Pair<'a>> {
    let mut threads = BTreeMap::<u32, (Vec<&Read>, Vec<&Read>)>::new();
    for read in reader {
        threads.entry(read.tid).or_default().0.push(read);
    }
    for read in recorded {
        threads.entry(read.tid).or_default().1.push(read);
    }
    let mut pairs = Vec::new();
    for (reader, recorded) in threads.into_values() {
        pairs.extend((0..reader.len().max(recorded.len())).map(|call| Pair {
            reader: reader.get(call).copied(),
            recorded: recorded.get(call).copied(),
        }));
    }
    pairs
}

/// Fails unless the recording has the reader's calls and no others, alike in every field.
///
/// It also fails if the reader made no call, as two empty lists prove nothing.
pub fn compare(reader: &[Read], recorded: &[Read]) -> Result<()> {
    ensure!(!reader.is_empty(), "the reader reported no call");
    let pairs = pair(reader, recorded);
    let differences: Vec<_> = pairs.iter().filter(|pair| !pair.agrees()).collect();
    let shown = differences.iter().take(SHOWN_DIFFERENCES);
    ensure!(
        differences.is_empty(),
        "the recording differs from the reader in {} of {} calls:\n{}",
        differences.len(),
        pairs.len(),
        shown.map(|pair| explain(pair)).collect::<String>()
    );
    Ok(())
}

fn explain(pair: &Pair<'_>) -> String {
    let side = |read: Option<&Read>| match read {
        Some(read) => format!("{}/{} {} {read}", read.pid, read.tid, read.comm),
        None => "no such call".to_owned(),
    };
    let mut text = format!(
        "  reader:   {}\n  recorded: {}\n",
        side(pair.reader),
        side(pair.recorded)
    );
    if let (Some(reader), Some(recorded)) = (pair.reader, pair.recorded) {
        let mut slots = reader.values.iter().zip(&recorded.values).enumerate();
        if let Some((slot, (got, seen))) = slots.find(|(_, (got, seen))| got != seen) {
            text += &format!("    slot {slot} was {got}, and is recorded as {seen}\n");
        }
    }
    text
}

/// The device, the flags and the result, with only the first few values.
impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.device.as_deref().unwrap_or("?");
        let flags = self.flags.map_or("?".to_owned(), |flags| flags.to_string());
        write!(
            f,
            "{device} flags={flags} {}",
            self.error.as_deref().unwrap_or("ok")
        )?;
        for value in self.values.iter().take(SHOWN_VALUES) {
            write!(f, " {value}")?;
        }
        if self.values.len() > SHOWN_VALUES {
            write!(f, " and {} more", self.values.len() - SHOWN_VALUES)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tid: u32, values: &[u64]) -> Read {
        Read {
            pid: 7,
            tid,
            comm: "reader".to_owned(),
            device: Some("kctest0".to_owned()),
            flags: Some(0),
            error: None,
            values: values.to_vec(),
        }
    }

    #[test]
    fn order_counts_within_a_thread_only() {
        let reader = [read(7, &[1]), read(7, &[2]), read(8, &[3])];
        compare(&reader, &[read(8, &[3]), read(7, &[1]), read(7, &[2])]).unwrap();
        assert!(compare(&reader, &[read(7, &[2]), read(7, &[1]), read(8, &[3])]).is_err());
    }

    #[test]
    fn every_field_counts() {
        let changes: [fn(&mut Read); 8] = [
            |read| read.pid += 1,
            |read| read.tid += 1,
            |read| read.comm.clear(),
            |read| read.device = None,
            |read| read.flags = Some(1),
            |read| read.error = Some("EIO".to_owned()),
            |read| read.values[2] -= 1,
            |read| read.values.truncate(2),
        ];
        for change in changes {
            let reader = [read(7, &[1, 2, u64::MAX])];
            let mut recorded = reader.clone();
            change(&mut recorded[0]);
            assert!(compare(&reader, &recorded).is_err(), "{recorded:?}");
        }
    }

    #[test]
    fn missing_extra_and_no_calls_fail() {
        let calls = [read(7, &[1]), read(7, &[1])];
        assert!(compare(&calls, &calls[..1]).is_err());
        assert!(compare(&calls[..1], &calls).is_err());
        assert!(compare(&[], &[]).is_err());
    }

    #[test]
    fn the_message_names_the_slot() {
        let error = compare(&[read(7, &[1, 2, 3])], &[read(7, &[1, 2, 4])]).unwrap_err();
        assert!(
            error
                .to_string()
                .contains("slot 2 was 3, and is recorded as 4")
        );
    }
}
