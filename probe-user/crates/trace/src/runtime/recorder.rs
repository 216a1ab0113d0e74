//! Drains the sessions into `read`, `reset` and `lost` records, and counts those.

use anyhow::Result;

use super::{
    clock::Clock,
    session::{Batch, Session},
};
use crate::recording::{Cause, Filter, Lost, Read, Record, Text};

/// Receives each record as it is made.
pub type Sink<'a> = &'a mut dyn FnMut(Record<'static>) -> Result<()>;

pub struct Recorder {
    pub clock: Clock,
    /// The maximum number of reads and resets to record.
    pub max_events: u64,
    /// Calls that it does not keep go to the sink too, but do not count.
    pub filter: Filter,
    /// The number of reads and resets recorded so far.
    pub events: u64,
    /// The number of calls lost so far.
    pub lost: u64,
    /// The memory of the last batch's reads, which the next one uses again.
    pub spare: Vec<Read<'static>>,
}

impl Recorder {
    pub fn is_done(&self) -> bool {
        self.events >= self.max_events
    }

    /// Records one batch. Returns whether there may be more.
    pub fn drain(&mut self, sessions: &mut [Session], sink: Sink<'_>) -> Result<bool> {
        let mut batch = Batch {
            reads: std::mem::take(&mut self.spare),
            ..Batch::default()
        };
        for session in sessions {
            session.drain(&mut batch)?;
        }
        let is_partial = batch.is_partial;
        self.record(&mut batch, sink)?;
        self.spare = batch.reads;
        Ok(is_partial && !self.is_done())
    }

    /// Records the calls that were lost because the kernel skipped an entry hook.
    pub fn count_misses(&mut self, sessions: &mut [Session], sink: Sink<'_>) -> Result<()> {
        let mut batch = Batch::default();
        for session in sessions {
            session.count_misses(&mut batch);
        }
        self.record(&mut batch, sink)
    }

    /// Records everything left in sessions that are ending. Calls still in flight count as lost.
    pub fn drain_to_end(&mut self, sessions: &mut [Session], sink: Sink<'_>) -> Result<()> {
        while self.drain(sessions, sink)? {}
        let losses = (sessions.iter()).map(|session| {
            (
                session.read_path,
                Cause::Unfinished,
                session.calls_in_flight(),
            )
        });
        let mut batch = Batch {
            losses: losses.collect(),
            ..Batch::default()
        };
        self.record(&mut batch, sink)
    }

    fn record(&mut self, batch: &mut Batch, sink: Sink<'_>) -> Result<()> {
        if self.is_done() {
            batch.reads.clear();
            return Ok(());
        }
        if !batch.reads.is_sorted_by_key(Read::end_ns) {
            batch.reads.sort_by_key(Read::end_ns);
        }
        for read in batch.reads.drain(..) {
            if self.is_done() {
                break;
            }
            self.events += u64::from(self.filter.keeps(&read));
            sink(if read.is_reset() {
                Record::Reset(read)
            } else {
                Record::Read(read)
            })?;
        }
        for &(read_path, cause, count) in &batch.losses {
            if count > 0 {
                self.lost += count;
                sink(Record::Lost(Lost {
                    probe: read_path.name().into(),
                    time_ns: Some(self.clock.now_ns()),
                    count,
                    cause: Some(Text::name_of(cause)),
                }))?;
            }
        }
        Ok(())
    }
}
