//! Writes records as lines, with a `process` record ahead of each reader's first read.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::{
    process::{Process, ProcessEntry},
    read::Read,
    record::Record,
};

/// An id is used only until this many later ones exist, so that both sides need bounded memory.
const MAX_LIVE_IDS: usize = 1024;

/// The state of one output.
#[derive(Debug, Default)]
pub struct Encoder {
    /// The last description of each pid, and its id.
    written: HashMap<Option<u32>, (Arc<Process>, u64)>,
    last_id: u64,
}

impl Encoder {
    /// Appends the lines for `record` to `output`, and sets its `process_id`.
    pub fn encode(
        &mut self,
        record: &mut Record<'_>,
        output: &mut Vec<u8>,
    ) -> serde_json::Result<()> {
        match record {
            Record::Start(_) => self.forget(),
            Record::Read(read) => read.process_id = self.introduce(read, output)?,
            _ => {}
        }
        record.write_line(output)
    }

    /// Describes every process again, because earlier lines may not have been written.
    pub fn forget(&mut self) {
        self.written.clear();
    }

    fn introduce(
        &mut self,
        read: &Read<'_>,
        output: &mut Vec<u8>,
    ) -> serde_json::Result<Option<u64>> {
        let Some(process) = &read.process else {
            return Ok(None);
        };
        if let Some((known, id)) = self.written.get_mut(&read.pid)
            && known == process
        {
            // The next comparison then needs only the pointers.
            known.clone_from(process);
            return Ok(Some(*id));
        }
        if self.last_id.is_multiple_of(MAX_LIVE_IDS as u64) {
            self.forget();
        }
        self.last_id += 1;
        self.written
            .insert(read.pid, (Arc::clone(process), self.last_id));
        let entry = ProcessEntry {
            process_id: self.last_id,
            pid: read.pid,
            process: Process::clone(process),
        };
        Record::Process(entry).write_line(output)?;
        Ok(Some(self.last_id))
    }
}

/// The reverse of [`Encoder`]: gives each read of one input its process.
#[derive(Debug, Default)]
pub(super) struct Processes(BTreeMap<u64, Arc<Process>>);

impl Processes {
    pub(super) fn resolve(&mut self, record: &mut Record<'_>) {
        match record {
            Record::Start(_) => self.0.clear(),
            Record::Process(entry) => {
                self.0
                    .insert(entry.process_id, Arc::new(entry.process.clone()));
                if self.0.len() > MAX_LIVE_IDS {
                    self.0.pop_first();
                }
            }
            Record::Read(read) => {
                read.process = read.process_id.and_then(|id| self.0.get(&id).cloned());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_read_gets_its_process_back_however_many_there_are() {
        let read = |pid: u32, uid: u32| {
            let process = Process {
                uid: Some(uid),
                ..Process::default()
            };
            Read {
                pid: Some(pid),
                process: Some(Arc::new(process)),
                ..Read::default()
            }
        };
        // One steady reader, among a stream of others, one of which keeps changing its user.
        let reads = (0..3000).flat_map(|index| [read(1, 1), read(2, index), read(index + 9, 0)]);
        let reads: Vec<_> = reads.collect();
        let (mut encoder, mut text) = (Encoder::default(), Vec::new());
        for read in &reads {
            encoder
                .encode(&mut Record::Read(read.clone()), &mut text)
                .unwrap();
        }

        let (mut processes, mut found, mut steady) = (Processes::default(), Vec::new(), 0);
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let mut record = Record::parse(line).unwrap().unwrap();
            processes.resolve(&mut record);
            found.extend(record.call().map(|read| read.process.clone()));
            steady += u32::from(matches!(record, Record::Process(entry) if entry.pid == Some(1)));
        }
        assert!(
            found
                .into_iter()
                .eq(reads.into_iter().map(|read| read.process))
        );
        assert!(
            steady <= 7,
            "the steady reader was described {steady} times"
        );
    }
}
