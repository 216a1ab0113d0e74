//! From what the sessions give to records, and the totals of those.

use anyhow::Result;

use super::{
    Cause, Lost, Read, Record,
    clock::Clock,
    session::{Batch, Session},
};

/// Takes each record as it is made.
pub type Sink<'a> = &'a mut dyn FnMut(Record) -> Result<()>;

/// Turns batches into records, and counts them.
pub struct Tally {
    pub clock: Clock,
    /// How many reads and resets to record.
    pub limit: u64,
    pub events: u64,
    pub lost: u64,
}

impl Tally {
    pub fn is_done(&self) -> bool {
        self.events >= self.limit
    }

    /// Hands on one batch, and says whether there may be more.
    pub fn drain(&mut self, sessions: &mut [Session], sink: Sink<'_>) -> Result<bool> {
        let mut batch = Batch::default();
        for session in sessions {
            session.drain(&mut batch)?;
        }
        let is_partial = batch.is_partial;
        self.hand_on(batch, sink)?;
        Ok(is_partial && !self.is_done())
    }

    pub fn count_misses(&mut self, sessions: &mut [Session], sink: Sink<'_>) -> Result<()> {
        let mut batch = Batch::default();
        for session in sessions {
            session.count_misses(&mut batch);
        }
        self.hand_on(batch, sink)
    }

    /// Hands on all that is left of sessions that will see no more calls.
    pub fn settle(&mut self, sessions: &mut [Session], sink: Sink<'_>) -> Result<()> {
        while self.drain(sessions, sink)? {}
        let unfinished = |one: &Session| (one.probe, Cause::Unfinished, one.calls_under_way());
        let batch = Batch {
            losses: sessions.iter().map(unfinished).collect(),
            ..Batch::default()
        };
        self.hand_on(batch, sink)
    }

    fn hand_on(&mut self, mut batch: Batch, sink: Sink<'_>) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let end = |read: &Read| read.time_ns + read.duration_ns.unwrap_or(0);
        if !batch.reads.is_sorted_by_key(end) {
            batch.reads.sort_by_key(end);
        }
        let room = usize::try_from(self.limit - self.events).unwrap_or(usize::MAX);
        for read in batch.reads.into_iter().take(room) {
            self.events += 1;
            sink(match read.selected {
                Some(_) => Record::Reset(read),
                None => Record::Read(read),
            })?;
        }
        for (probe, cause, count) in batch.losses.into_iter().filter(|loss| loss.2 > 0) {
            self.lost += count;
            let time_ns = self.clock.now_ns();
            sink(Record::Lost(Lost {
                probe,
                time_ns,
                count,
                cause,
            }))?;
        }
        Ok(())
    }
}
