//! The format of a snapshot: one zstd frame, with its checksum, of length-prefixed records.
//!
//! The records are the snapshot's name; for each memory file, its runs of non-zero pages, each
//! followed by its offset, and then an empty record; and QEMU's state of the devices.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, SyncSender};
use std::{panic, thread};

use super::memfd;

const PAGE_SIZE: usize = 4096;
/// The longest run of pages in one record. It fits in a CPU's cache between its two copies.
const MAX_RUN_SIZE: usize = 128 << 10;
const MAX_QUEUED_RUNS: usize = 32;
/// Far above the devices' state, which is mostly firmware.
const MAX_RECORD_SIZE: u64 = 256 << 20;
/// A negative level does no entropy coding of literals, and so decompresses fastest.
const ZSTD_LEVEL: i32 = -1;

/// A memory file, an offset in it, and the pages that belong there.
type Run<'a> = (&'a File, u64, Vec<u8>);

pub fn write(to: impl Write, name: &[u8], memory: &[&File], devices: &[u8]) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(to, ZSTD_LEVEL)?;
    encoder.include_checksum(true)?;
    write_record(&mut encoder, name)?;
    for file in memory {
        write_memory(&mut encoder, file)?;
    }
    write_record(&mut encoder, devices)?;
    encoder.finish().map(drop)
}

/// Fills `memory`, whose files must be all zero, and returns the devices' state. After an error
/// the files hold rubbish.
pub fn read(from: impl Read, name: &[u8], memory: &[&File]) -> io::Result<Vec<u8>> {
    let mut decoder = zstd::Decoder::new(from)?;
    if read_record(&mut decoder)? != name {
        return Err(damaged());
    }
    // The kernel takes as long to allocate and fill the pages as zstd does to decode them.
    thread::scope(|scope| {
        let (runs, decoded) = mpsc::sync_channel::<Run<'_>>(MAX_QUEUED_RUNS);
        let fill = || {
            (decoded.into_iter())
                .try_for_each(|(file, offset, run)| file.write_all_at(&run, offset))
        };
        let filler = thread::Builder::new().spawn_scoped(scope, fill)?;
        let read = (memory.iter()).try_for_each(|file| read_memory(&mut decoder, file, &runs));
        drop(runs);
        let filled = filler
            .join()
            .unwrap_or_else(|error| panic::resume_unwind(error));
        filled.and(read)
    })?;
    let devices = read_record(&mut decoder)?;
    // The decoder compares the checksum when it reaches the end of the frame.
    match decoder.read(&mut [0])? {
        0 => Ok(devices),
        _ => Err(damaged()),
    }
}

fn write_memory(to: &mut impl Write, file: &File) -> io::Result<()> {
    let mut buffer = vec![0; MAX_RUN_SIZE];
    for range in memfd::data_ranges(file)? {
        for mut offset in range.clone().step_by(MAX_RUN_SIZE) {
            let bytes = &mut buffer[..(range.end - offset).min(MAX_RUN_SIZE as u64) as usize];
            file.read_exact_at(bytes, offset)?;
            let (pages, _) = bytes.as_chunks::<PAGE_SIZE>();
            for run in pages.chunk_by(|a, b| is_zero(a) == is_zero(b)) {
                if !is_zero(&run[0]) {
                    write_record(to, run.as_flattened())?;
                    to.write_all(&offset.to_le_bytes())?;
                }
                offset += size_of_val(run) as u64;
            }
        }
    }
    write_record(to, &[])
}

fn read_memory<'a>(
    from: &mut impl Read,
    file: &'a File,
    runs: &SyncSender<Run<'a>>,
) -> io::Result<()> {
    let size = file.metadata()?.len();
    loop {
        let run = read_record(from)?;
        if run.is_empty() {
            return Ok(());
        }
        let offset = read_number(from)?;
        if offset.saturating_add(run.len() as u64) > size {
            return Err(damaged());
        }
        (runs.send((file, offset, run))).map_err(|_| io::ErrorKind::BrokenPipe)?;
    }
}

fn is_zero(page: &[u8; PAGE_SIZE]) -> bool {
    *page == [0; PAGE_SIZE]
}

fn write_record(to: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    to.write_all(bytes)
}

fn read_record(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut record = match read_number(from)? {
        size @ ..=MAX_RECORD_SIZE => vec![0; size as usize],
        _ => return Err(damaged()),
    };
    from.read_exact(&mut record)?;
    Ok(record)
}

fn read_number(from: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    from.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the snapshot is damaged")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 3 * MAX_RUN_SIZE;

    /// Returns a memory's contents and its snapshot. It has a hole, and a touched page of zeroes.
    fn sample() -> (Vec<u8>, Vec<u8>) {
        let (mut contents, file) = (vec![0; SIZE], memfd::sparse("test", SIZE as u64).unwrap());
        let long_run = vec![7; MAX_RUN_SIZE + PAGE_SIZE];
        let writes: [(_, &[u8]); 4] = [
            (5, b"first"),
            (PAGE_SIZE, &[0]),
            (2 * PAGE_SIZE, &long_run),
            (SIZE - 4, b"last"),
        ];
        for (offset, bytes) in writes {
            contents[offset..][..bytes.len()].copy_from_slice(bytes);
            file.write_all_at(bytes, offset as u64).unwrap();
        }
        let mut snapshot = Vec::new();
        write(&mut snapshot, b"name", &[&file], b"devices").unwrap();
        (contents, snapshot)
    }

    fn restore(snapshot: &[u8], name: &[u8]) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let (mut contents, file) = (vec![0; SIZE], memfd::sparse("test", SIZE as u64)?);
        let devices = read(snapshot, name, &[&file])?;
        file.read_exact_at(&mut contents, 0)?;
        Ok((contents, devices))
    }

    #[test]
    fn a_snapshot_restores_only_under_its_own_name() {
        let (contents, snapshot) = sample();
        assert!(restore(&snapshot, b"name").unwrap() == (contents, b"devices".to_vec()));
        assert!(restore(&snapshot, b"other").is_err());
    }

    #[test]
    fn every_truncation_is_refused() {
        let (_, snapshot) = sample();
        for size in 0..snapshot.len() {
            assert!(restore(&snapshot[..size], b"name").is_err(), "{size}");
        }
    }

    #[test]
    fn no_flipped_bit_changes_what_is_restored() {
        let (contents, snapshot) = sample();
        let original = (contents, b"devices".to_vec());
        for bit in 0..8 * snapshot.len() {
            let mut damaged = snapshot.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let restored = restore(&damaged, b"name").ok();
            assert!(
                restored.is_none_or(|restored| restored == original),
                "{bit}"
            );
        }
    }
}
