//! What kcompat's eBPF program and its loader both have to agree on.
//!
//! Every type is `repr(C)` and free of padding, which deriving [`Pod`] proves.
#![no_std]

use bytemuck::{Pod, Zeroable};

/// The length of a task's name, with its terminator (`TASK_COMM_LEN`).
pub const COMM_LEN: usize = 16;
/// The length of an RDMA device's name, with its terminator (`IB_DEVICE_NAME_MAX`).
pub const DEVICE_NAME_LEN: usize = 64;
/// The most values that one uverbs read returns: its buffer's length in bytes is a `u16`.
pub const MAX_VALUES: usize = u16::MAX as usize / size_of::<u64>();
/// How many threads can be inside a traced call at once.
pub const MAX_CALLS: u32 = 16_384;
/// The value of an offset that the plan did not resolve.
pub const NO_OFFSET: u32 = u32::MAX;

/// Bits of the `FILTERS` global: which filter maps are in use.
pub mod filter {
    /// `WANTED_PIDS` holds the processes to record.
    pub const PID: u32 = 1 << 0;
    /// `WANTED_COMMS` holds the task names to record.
    pub const COMM: u32 = 1 << 1;
    /// `WANTED_DEVICES` holds the device names to record.
    pub const DEVICE: u32 = 1 << 2;
}

/// The first `u32` of each ring-buffer record.
pub mod tag {
    /// A [`ValuesHeader`](super::ValuesHeader), then the values.
    pub const VALUES: u32 = 1;
    /// A [`Call`](super::Call) that has returned.
    pub const UVERBS_READ: u32 = 2;
}

/// Bits of [`Call::state`].
pub mod state {
    /// The call passed the filters, and began while the program was armed.
    pub const WANTED: u32 = 1 << 0;
    /// The request's header could not be read yet, so the call may be some other verb.
    pub const UNIDENTIFIED: u32 = 1 << 1;
    /// The call's values are in the ring.
    pub const VALUES_SENT: u32 = 1 << 2;
    /// The ring had no room for the call's values.
    pub const VALUES_DROPPED: u32 = 1 << 3;
    /// [`Call::flags`](super::Call::flags) was read from the request.
    pub const HAS_FLAGS: u32 = 1 << 4;
}

/// Why the program could not record a call. It indexes [`Control::lost`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Loss {
    /// The ring buffer had no room.
    RingFull,
    /// A call returned whose entry was not seen, or did not fit in the table of calls.
    StartMissed,
    /// A thread began a call while its last one had not been seen to return.
    EndMissed,
    /// A call succeeded, but its values were not seen.
    ValuesMissed,
}

impl Loss {
    /// Every cause, in the order of [`Control::lost`].
    pub const ALL: [Self; 4] = [
        Self::RingFull,
        Self::StartMissed,
        Self::EndMissed,
        Self::ValuesMissed,
    ];
}

/// The one value of the `CONTROL` map.
///
/// The loader maps it into memory. Reading it through `bpf(2)` would switch kprobes off on that
/// CPU for the length of the call, and so lose the very events that it counts.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Control {
    /// Nonzero while calls that begin are to be recorded.
    pub armed: u64,
    /// How many calls were lost, by [`Loss`].
    pub lost: [u64; Loss::ALL.len()],
}

/// One call: the state kept for its thread while it runs, and the record sent when it returns.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// [`tag::UVERBS_READ`].
    pub tag: u32,
    /// Bits of [`state`].
    pub state: u32,
    /// The process in the high half and the thread in the low, in the initial pid namespace.
    pub thread: u64,
    /// When the call began, on the monotonic clock.
    pub start_ns: u64,
    /// When it returned.
    pub end_ns: u64,
    /// The caller's cgroup v2 id.
    pub cgroup_id: u64,
    /// The user address of the request.
    pub request: u64,
    /// The flags that the caller passed.
    pub flags: u64,
    /// Zero, or a negative errno.
    pub result: i32,
    /// The device file's number, in the kernel's own encoding; zero if it was unreadable.
    pub device_number: u32,
    /// The calling thread's name.
    pub comm: [u8; COMM_LEN],
    /// The device's name; empty if the plan has no offsets that lead to it.
    pub device: [u8; DEVICE_NAME_LEN],
}

/// Announces the values of the [`Call`] with the same `thread` and `start_ns`.
///
/// Values go into the ring while the kernel's buffer is alive, before the call's result is known.
/// That keeps up to 64 KiB for each sleeping reader out of the table of calls.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ValuesHeader {
    /// [`tag::VALUES`].
    pub tag: u32,
    /// How many of the `u64` that follow are values. The rest of the record is filler.
    pub count: u32,
    /// As [`Call::thread`].
    pub thread: u64,
    /// As [`Call::start_ns`].
    pub start_ns: u64,
}
