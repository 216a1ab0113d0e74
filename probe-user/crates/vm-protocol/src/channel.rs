//! A message channel over shared memory: one single-producer ring buffer for each direction.
//!
//! All of its state is in that memory, so a restored guest needs no handshake. Every access is an
//! aligned 64-bit load or store, because arm64 maps a PCI BAR as device memory, where unaligned
//! accesses fault. Neither side trusts the counters or lengths that it reads.

use std::fs::File;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::{io, mem, slice};

use memmap2::{MmapOptions, MmapRaw};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::message::{Reply, Request};

/// The size of the shared memory in bytes. A PCI BAR's size must be a power of two.
pub const SHARED_MEMORY_SIZE: usize = 2 << 20;

const WORD: usize = size_of::<u64>();
/// The words of one direction, less its two counters.
const RING_WORDS: usize = SHARED_MEMORY_SIZE / WORD / 2 - 2;
/// Under half a ring, so that a sender can only be blocked by a ring that is over half full.
const MAX_MESSAGE_SIZE: usize = (RING_WORDS / 2 - 1) * WORD;

/// Why a message could not be sent or received.
#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum ChannelError {
    /// The message to send does not fit in a ring.
    #[error("the message is larger than {MAX_MESSAGE_SIZE} bytes")]
    TooLarge,
    /// Something other than this crate wrote to the shared memory.
    #[error("the shared memory is corrupt")]
    Corrupt,
}

/// One end of the channel, which sends `Out` and receives `In`. It never blocks.
#[derive(Debug)]
pub struct Channel<Out, In> {
    memory: MmapRaw,
    /// The index of the ring that this end writes.
    outgoing: usize,
    doorbell_due: bool,
    messages: PhantomData<fn(Out) -> In>,
}

impl Channel<Request, Reply> {
    /// Maps the host's end. `memory` has [`SHARED_MEMORY_SIZE`] bytes, all zero in a new channel.
    pub fn host(memory: &File) -> io::Result<Self> {
        Self::map(memory, 0)
    }
}

impl Channel<Reply, Request> {
    /// Maps the guest's end.
    pub fn guest(memory: &File) -> io::Result<Self> {
        Self::map(memory, 1)
    }
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    fn map(memory: &File, outgoing: usize) -> io::Result<Self> {
        if memory.metadata()?.len() != SHARED_MEMORY_SIZE as u64 {
            return Err(io::Error::other("the shared memory has the wrong size"));
        }
        Ok(Self {
            memory: MmapOptions::new().len(SHARED_MEMORY_SIZE).map_raw(memory)?,
            outgoing,
            doorbell_due: false,
            messages: PhantomData,
        })
    }

    /// Queues a message. Returns false, and queues nothing, if the ring has no room for it yet.
    pub fn try_send(&mut self, message: &Out) -> Result<bool, ChannelError> {
        let mut bytes = postcard::to_allocvec(message).map_err(|_| ChannelError::TooLarge)?;
        let size = bytes.len();
        if size > MAX_MESSAGE_SIZE {
            return Err(ChannelError::TooLarge);
        }
        bytes.resize(size.next_multiple_of(WORD), 0);
        let (payload, _) = bytes.as_chunks::<WORD>();

        let ring = self.ring(self.outgoing);
        let (head, tail) = (ring.head.load(SeqCst), ring.tail.load(SeqCst));
        if used_words(head, tail)? + 1 + payload.len() > RING_WORDS {
            return Ok(false);
        }
        let header = (size as u64).to_le_bytes();
        for (slot, word) in ring.slots(head).zip([&header].into_iter().chain(payload)) {
            slot.store(u64::from_le_bytes(*word), Relaxed);
        }
        let new_head = head.wrapping_add(1 + payload.len() as u64);
        ring.head.store(new_head, SeqCst);
        // The receiver sleeps only once it has emptied the ring.
        self.doorbell_due |= ring.tail.load(SeqCst) == head;
        Ok(true)
    }

    /// Takes the next message, if there is one.
    pub fn try_receive(&mut self) -> Result<Option<In>, ChannelError> {
        let ring = self.ring(1 - self.outgoing);
        let (head, tail) = (ring.head.load(SeqCst), ring.tail.load(SeqCst));
        let Some(available) = used_words(head, tail)?.checked_sub(1) else {
            return Ok(None);
        };
        let mut words = ring.slots(tail).map(|slot| slot.load(Relaxed));
        let size = (words.next())
            .filter(|&size| size <= (available * WORD) as u64)
            .ok_or(ChannelError::Corrupt)? as usize;
        let payload: Vec<_> = (words.take(size.div_ceil(WORD)))
            .map(u64::to_le_bytes)
            .collect();
        let new_tail = tail.wrapping_add(1 + payload.len() as u64);
        ring.tail.store(new_tail, SeqCst);
        // The sender may have been waiting for room.
        self.doorbell_due |= ring.head.load(SeqCst).wrapping_sub(tail) > RING_WORDS as u64 / 2;

        postcard::from_bytes(&payload.as_flattened()[..size])
            .map(Some)
            .map_err(|_| ChannelError::Corrupt)
    }

    /// Returns whether the other side must be woken for what was sent or received since the last
    /// call.
    pub fn take_doorbell(&mut self) -> bool {
        mem::take(&mut self.doorbell_due)
    }

    #[expect(unsafe_code, reason = "views the mapping as atomics")]
    fn ring(&self, index: usize) -> Ring<'_> {
        // SAFETY: The mapping is page-aligned, has this size and lives as long as `self`. Atomics
        // allow the other side to write to it at any time.
        let words: &[AtomicU64] = unsafe {
            slice::from_raw_parts(self.memory.as_ptr().cast(), SHARED_MEMORY_SIZE / WORD)
        };
        let words = &words[index * (RING_WORDS + 2)..][..RING_WORDS + 2];
        Ring {
            head: &words[0],
            tail: &words[1],
            data: &words[2..],
        }
    }
}

/// One direction. A message is a word with its size in bytes, then its bytes, padded to a word.
struct Ring<'a> {
    /// The number of words ever written.
    head: &'a AtomicU64,
    /// The number of words ever read.
    tail: &'a AtomicU64,
    data: &'a [AtomicU64],
}

impl Ring<'_> {
    /// Returns every slot once, starting where a counter points.
    fn slots(&self, counter: u64) -> impl Iterator<Item = &AtomicU64> {
        let (before, after) = self.data.split_at((counter % RING_WORDS as u64) as usize);
        after.iter().chain(before)
    }
}

fn used_words(head: u64, tail: u64) -> Result<usize, ChannelError> {
    usize::try_from(head.wrapping_sub(tail))
        .ok()
        .filter(|&used| used <= RING_WORDS)
        .ok_or(ChannelError::Corrupt)
}
