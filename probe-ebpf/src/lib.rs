//! What kcompat's eBPF program and its loader both have to agree on.
//!
//! Every type is `repr(C)` and free of padding, which deriving [`Pod`] proves.
#![no_std]

use bytemuck::{Pod, Zeroable};

/// The length of a task's name, with its terminator (`TASK_COMM_LEN`).
pub const COMM_LEN: usize = 16;
/// The length of an RDMA device's name, with its terminator (`IB_DEVICE_NAME_MAX`).
pub const DEVICE_NAME_LEN: usize = 64;
/// The most bytes in a [`Part`]. A uverbs buffer's length is a `u16`, and all others are shorter.
pub const MAX_PART_BYTES: usize = 65_528;
/// How many calls of one probe can be under way at once.
pub const MAX_CALLS: u32 = 16_384;
/// The value of an offset that the plan did not resolve.
pub const NO_OFFSET: u32 = u32::MAX;
/// The length of a MAD, with its header.
pub const MAD_LEN: usize = 256;

/// Bits of the `FILTERS` global: which filter maps are in use.
pub mod filter {
    /// `WANTED_PIDS` holds the processes to record.
    pub const PID: u32 = 1 << 0;
    /// `WANTED_COMMS` holds the task names to record.
    pub const COMM: u32 = 1 << 1;
    /// `WANTED_DEVICES` holds the device names to record.
    pub const DEVICE: u32 = 1 << 2;
}

/// The first `u32` of each ring-buffer record, and what [`Call::object`] is for each kind of call.
pub mod tag {
    /// A [`Part`](super::Part): what the reader gets, in its read path's own format.
    pub const VALUES: u32 = 1;
    /// A [`Part`](super::Part): what the values are of. Several are joined in order.
    pub const NAMES: u32 = 2;
    /// `ibv_read_counters`; the request's user address.
    pub const UVERBS: u32 = 3;
    /// A file in `hw_counters/`; its `seq_file`.
    pub const HWSTATS_SYSFS: u32 = 4;
    /// A netlink request for a port's statistics; the request.
    pub const HWSTATS_NETLINK: u32 = 5;
    /// One message of a netlink dump of bound counters; the dump's `netlink_callback`.
    pub const HWSTATS_DUMP: u32 = 6;
    /// A file in `counters/`; its `seq_file`.
    pub const MAD_SYSFS: u32 = 7;
    /// A request that a umad client wrote; its `file`.
    pub const MAD_UMAD: u32 = 8;
    /// A request from the wire.
    pub const MAD_WIRE: u32 = 9;
    /// No call: a umad client closed this `file` while some request had no answer.
    pub const UMAD_CLOSED: u32 = 10;
    /// A read of a perf event; the `perf_event`.
    pub const PERF: u32 = 11;
}

/// Bits of [`Call::state`].
pub mod state {
    /// The call passed the filters, and began while the program was armed.
    pub const WANTED: u32 = 1 << 0;
    /// It is not known yet whether the call reads counters.
    pub const UNIDENTIFIED: u32 = 1 << 1;
    /// The call's values are in the ring.
    pub const VALUES_SENT: u32 = 1 << 2;
    /// The ring had no room for a part of the call.
    pub const PART_DROPPED: u32 = 1 << 3;
    /// [`Call::detail`](super::Call::detail) is set.
    pub const HAS_DETAIL: u32 = 1 << 4;
    /// The place of the values has been passed, and they are not looked for again.
    pub const CAPTURED: u32 = 1 << 5;
    /// The umad request is in the table of those that wait for an answer.
    pub const FILED: u32 = 1 << 6;
    /// A umad client of this machine, on the device file [`Call::device_number`](super::Call),
    /// waits for the answer to a request with this one's id.
    pub const ECHO: u32 = 1 << 7;
}

/// Why the program could not record a call. It indexes [`Control::lost`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Loss {
    /// The ring buffer had no room.
    RingFull,
    /// A call's entry was not seen, or did not fit in the table of calls.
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
    /// How many entries `CALLS` has. While it is zero, hooks on busy functions leave at once.
    pub calls: u64,
    /// How many entries `REQUESTS` has.
    pub requests: u64,
    /// How many calls of umad clients were not seen to return, and so may have taken an answer.
    pub unseen_answers: u64,
    /// How many calls were lost, by [`Loss`].
    pub lost: [u64; Loss::ALL.len()],
    /// The offsets named in [`LATE_OFFSETS`].
    pub late_offsets: [u64; LATE_OFFSETS.len()],
}

/// The offsets into a module that may load after the program, when its globals are frozen. The
/// loader sets them before it attaches the hook that reads them.
pub const LATE_OFFSETS: [&str; 2] = ["MLX5_DESCRIPTIONS", "MLX5_DESCRIPTION_COUNT"];

/// One call: the state kept for its thread while it runs, and the record sent when it returns.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// One of [`tag`].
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
    /// What is being read; see [`tag`].
    pub object: u64,
    /// Where the values will be.
    pub buffer: u64,
    /// The uverbs flags, whether a hardware statistic was cached, or perf's `read_format`.
    pub detail: u64,
    /// What the read path keeps between its hooks. It means nothing to the loader.
    pub notes: [u64; 3],
    /// The PMA request, as far as it is known.
    pub mad: MadRequest,
    /// A negative errno, or else what the call returned.
    pub result: i32,
    /// The device file's number, in the kernel's own encoding; zero if there is none.
    pub device_number: u32,
    /// The port; zero if there is none, or a [`Part`] tells.
    pub port: u64,
    /// The calling thread's name.
    pub comm: [u8; COMM_LEN],
    /// The device's name; empty if nothing at hand leads to it.
    pub device: [u8; DEVICE_NAME_LEN],
}

/// A Get or a Set of PortCounters or PortCountersExtended, in the host's byte order.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct MadRequest {
    /// The half of the transaction id that the sender chooses.
    pub id: u32,
    /// CounterSelect2.
    pub select2: u32,
    /// CounterSelect.
    pub select: u16,
    /// [`Self::PORT_COUNTERS`] or [`Self::EXTENDED`].
    pub attribute: u16,
    /// The LID of the other side.
    pub lid: u16,
    /// [`Self::GET`] or [`Self::SET`].
    pub method: u8,
    /// PortSelect.
    pub port_select: u8,
}

impl MadRequest {
    /// The method that reads.
    pub const GET: u8 = 1;
    /// The method that resets.
    pub const SET: u8 = 2;
    /// The attribute PortCounters.
    pub const PORT_COUNTERS: u16 = 0x12;
    /// The attribute PortCountersExtended.
    pub const EXTENDED: u16 = 0x1d;
}

/// The key of `REQUESTS`, the umad requests that wait for their answers.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RequestKey {
    /// The client's `file`.
    pub file: u64,
    /// [`MadRequest::id`].
    pub id: u64,
}

/// Announces bytes that belong to the [`Call`] with the same `thread` and `start_ns`.
///
/// They go into the ring while the kernel's buffer is alive, before the call's result is known.
/// That keeps up to 64 KiB for each sleeping reader out of the table of calls.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Part {
    /// [`tag::VALUES`] or [`tag::NAMES`].
    pub tag: u32,
    /// How many of the bytes that follow count. The rest of the record is filler.
    pub len: u32,
    /// As [`Call::thread`].
    pub thread: u64,
    /// As [`Call::start_ns`].
    pub start_ns: u64,
}

/// The values of a read through sysfs. Each field ends at its first zero byte.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SysfsFile {
    /// The file's name.
    pub name: [u8; 128],
    /// The name of the port's folder; empty for a file of the device itself.
    pub port: [u8; 8],
    /// What the file holds.
    pub text: [u8; 32],
}

/// The names of a perf read have one of these for each event: fields of its `perf_event_attr`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PerfEvent {
    /// `type`.
    pub pmu: u32,
    /// The first 32 of the one-bit flags.
    pub flags: u32,
    /// `config`.
    pub config: u64,
    /// The `type` of the PMU that counts it, which for a generic event is not in the attributes.
    pub owner: u64,
}
