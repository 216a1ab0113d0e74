//! Turns the records of one trace into recordings that each stand alone, and outlasts a full disk.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, ErrorKind},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use kcompat_trace::recording::{Cause, Encoder, End, Lost, Record, Start, Text};

use super::store::Store;
use crate::console;

/// With this many records waiting, they are written without further delay.
const MAX_WAITING: usize = 2_000;
/// While writes fail, this many resets and other rare records wait for the next try.
const MAX_RETAINED: usize = 1_000;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Writer {
    store: Box<dyn Store>,
    /// The message that a failed write gets.
    failure: String,
    /// Whether the trace goes on when writes fail.
    is_persistent: bool,
    encoder: Encoder,
    waiting: VecDeque<Record<'static>>,
    /// A buffer that is reused for each chunk.
    lines: Vec<u8>,
    /// The `start` for a new recording, as of the last record that was written.
    start: Start<'static>,
    /// The totals of the current recording; `None` until its `start` is written.
    totals: Option<End>,
    /// The time of the latest record that was written.
    time_ns: Option<u64>,
    /// The losses that are yet to be written, by read path and cause.
    losses: BTreeMap<(String, String), u64>,
    /// The number of calls that were dropped because writes failed.
    dropped: u64,
    last_try: Option<Instant>,
    is_failing: bool,
}

impl Writer {
    pub(super) fn new(store: Box<dyn Store>, path: &Path, is_persistent: bool) -> Self {
        Self {
            store,
            failure: format!("cannot write the recording {}", path.display()),
            is_persistent,
            encoder: Encoder::default(),
            waiting: VecDeque::new(),
            lines: Vec::new(),
            start: Start::default(),
            totals: None,
            time_ns: None,
            losses: BTreeMap::new(),
            dropped: 0,
            last_try: None,
            is_failing: false,
        }
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing
    }

    pub fn push(&mut self, record: Record<'static>) {
        match record {
            Record::Start(start) => (self.time_ns, self.start) = (start.time_ns, start),
            record => self.waiting.push_back(record),
        }
    }

    /// Writes the waiting records if it is time to. Returns `lost` records for calls it gave up on.
    pub fn flush(&mut self) -> Result<Vec<Record<'static>>> {
        let is_urgent = self.waiting.len() >= MAX_WAITING || self.waiting.iter().any(is_precious);
        let delay = match (self.is_failing, is_urgent) {
            (true, _) => RETRY_INTERVAL,
            (false, true) => Duration::ZERO,
            (false, false) => self.store.delay(),
        };
        if self.last_try.is_none_or(|last| last.elapsed() >= delay) {
            self.try_to_write()?;
        }
        Ok(if self.is_failing {
            self.shed()
        } else {
            Vec::new()
        })
    }

    /// Writes what is left, and returns the number of calls that were never written.
    pub fn close(mut self) -> Result<u64> {
        self.try_to_write()?;
        let left = self.waiting.iter().filter_map(Record::call).count();
        Ok(self.dropped + left as u64)
    }

    fn try_to_write(&mut self) -> Result<()> {
        let is_first = self.last_try.replace(Instant::now()).is_none();
        let Err(error) = self.write_all() else {
            if std::mem::take(&mut self.is_failing) {
                console::note("the recording is being written again");
            }
            return Ok(());
        };
        self.encoder.forget();
        // At the start, any other error is a mistake in the flags, which waiting would not mend.
        let is_full = matches!(
            error.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded
        );
        if !self.is_persistent || (is_first && !is_full) {
            return Err(error).context(self.failure.clone());
        }
        if !std::mem::replace(&mut self.is_failing, true) {
            console::warning(&format!(
                "{}: {error}; the trace goes on, and will try again",
                self.failure
            ));
        }
        Ok(())
    }

    fn write_all(&mut self) -> io::Result<()> {
        let has_news = |writer: &Self| !writer.waiting.is_empty() || !writer.losses.is_empty();
        while self.totals.is_none() || has_news(self) {
            self.ensure_recording()?;
            self.write_losses()?;
            self.write_chunk()?;
        }
        Ok(())
    }

    /// Ends the current recording if it is full, and begins one if there is none.
    fn ensure_recording(&mut self) -> io::Result<()> {
        let is_ending = matches!(self.waiting.front(), Some(Record::End(_)));
        if self.store.is_gone() {
            self.totals = None;
            self.store.begin()?;
        } else if self.store.is_full() && !is_ending {
            if let Some(totals) = self.totals.clone() {
                self.write_one(Record::End(End {
                    time_ns: self.time_ns,
                    ..totals
                }))?;
                self.totals = None;
            }
            self.store.begin()?;
        }
        if self.totals.is_none() {
            // The time tells a recording from the others of its trace.
            let time_ns = self.time_ns;
            self.write_one(Record::Start(Start {
                time_ns,
                ..self.start.clone()
            }))?;
            self.time_ns = time_ns.map(|time| time + 1);
            self.totals = Some(End {
                time_ns,
                events: 0,
                lost: 0,
            });
        }
        Ok(())
    }

    fn write_one(&mut self, mut record: Record<'_>) -> io::Result<()> {
        let mut line = Vec::new();
        self.encoder.encode(&mut record, &mut line)?;
        self.store.append(&line, false)
    }

    fn write_losses(&mut self) -> io::Result<()> {
        while let Some((key, &count)) = self.losses.first_key_value() {
            let record = lost(key.clone(), count, self.time_ns);
            self.write_one(record)?;
            self.losses.pop_first();
            self.totals
                .iter_mut()
                .for_each(|totals| totals.lost += count);
        }
        Ok(())
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        let (Some(mut totals), false) = (self.totals.clone(), self.waiting.is_empty()) else {
            return Ok(());
        };
        let (lines, mut taken, mut has_precious) = (&mut self.lines, 0, false);
        lines.clear();
        for record in &mut self.waiting {
            match record {
                Record::Read(_) | Record::Reset(_) => totals.events += 1,
                Record::Lost(lost) => totals.lost += lost.count,
                Record::End(end) => (end.events, end.lost) = (totals.events, totals.lost),
                _ => {}
            }
            self.encoder.encode(record, lines)?;
            has_precious |= is_precious(record);
            taken += 1;
            if lines.len() >= self.store.chunk_bytes() {
                break;
            }
        }
        self.store.append(lines, has_precious)?;
        self.totals = Some(totals);
        for record in self.waiting.range(..taken) {
            self.start.apply(record);
            self.time_ns = self.time_ns.max(record.time_ns());
        }
        self.waiting.drain(..taken);
        Ok(())
    }

    /// Drops the waiting reads, and the oldest other records beyond the limit. Returns `lost`
    /// records for the calls among them.
    fn shed(&mut self) -> Vec<Record<'static>> {
        let precious = self.waiting.iter().filter(|record| is_precious(record));
        let mut excess = precious.count().saturating_sub(MAX_RETAINED);
        let mut dropped = BTreeMap::<_, u64>::new();
        for record in std::mem::take(&mut self.waiting) {
            if is_precious(&record) {
                if excess == 0 {
                    self.waiting.push_back(record);
                    continue;
                }
                excess -= 1;
            }
            self.start.apply(&record);
            if let Some(call) = record.call() {
                let cause = <&str>::from(Cause::WriteFailed).to_owned();
                *dropped.entry((call.probe.to_string(), cause)).or_default() += 1;
            } else if let Record::Lost(lost) = record {
                let key = (
                    lost.probe.to_string(),
                    lost.cause.unwrap_or_default().to_string(),
                );
                *self.losses.entry(key).or_default() += lost.count;
            }
        }
        let mut records = Vec::new();
        for (key, count) in dropped {
            self.dropped += count;
            *self.losses.entry(key.clone()).or_default() += count;
            records.push(lost(key, count, self.time_ns));
        }
        records
    }
}

/// Whether `record` is written at once, and kept while writes fail.
fn is_precious(record: &Record<'_>) -> bool {
    !matches!(record, Record::Read(_) | Record::Lost(_))
}

fn lost((probe, cause): (String, String), count: u64, time_ns: Option<u64>) -> Record<'static> {
    Record::Lost(Lost {
        probe: probe.into(),
        time_ns,
        count,
        cause: Some(Text::from(cause)),
    })
}
