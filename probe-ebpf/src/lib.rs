//! The types and constants that kcompat's eBPF programs share with user space.
//!
//! Every struct is `repr(C)` and free of padding, which deriving [`Pod`] proves.
#![no_std]

use bytemuck::{Pod, Zeroable};

/// The length of a task's name, with its terminator (`TASK_COMM_LEN`).
pub const COMM_LEN: usize = 16;
/// The length of an RDMA device's name, with its terminator (`IB_DEVICE_NAME_MAX`).
pub const DEVICE_NAME_LEN: usize = 64;
/// The maximum length of a [`Payload`]. A uverbs buffer's length is a `u16`; others are shorter.
pub const MAX_PAYLOAD_BYTES: usize = 65_528;
/// The maximum number of calls in flight on one read path.
pub const MAX_CALLS: u32 = 16_384;
/// The value of an offset that the plan did not resolve.
pub const NO_OFFSET: u32 = u32::MAX;
/// The length of a MAD, with its header.
pub const MAD_LEN: usize = 256;
/// The number of bytes of a command line that are copied.
pub const MAX_CMDLINE_BYTES: usize = 4096;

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
    /// A [`Payload`](super::Payload) with the counter values, in the read path's own format.
    pub const VALUES: u32 = 1;
    /// A [`Payload`](super::Payload) that identifies the counters. Several are concatenated.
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
    /// Not a call: a umad client closed this `file` while some request was pending.
    pub const UMAD_CLOSED: u32 = 10;
    /// A read of a perf event; the `perf_event`.
    pub const PERF: u32 = 11;
    /// A [`Payload`](super::Payload) with a [`Caller`](super::Caller). It follows the caller's
    /// [`CMDLINE`] and [`CGROUP_NAME`] payloads.
    pub const CALLER: u32 = 12;
    /// A [`Payload`](super::Payload) with the start of a caller's command line.
    pub const CMDLINE: u32 = 13;
    /// A [`Payload`](super::Payload) with one name of a caller's cgroup path. The last comes first.
    pub const CGROUP_NAME: u32 = 14;
    /// A [`Payload`](super::Payload) that continues [`VALUES`].
    pub const MORE_VALUES: u32 = 15;
    /// The `ETHTOOL_GSTATS` ioctl.
    pub const ETHTOOL_IOCTL: u32 = 16;
    /// Not a read: the `ETHTOOL_GSTRINGS` ioctl, whose values are the statistics' names.
    pub const ETHTOOL_STRINGS: u32 = 17;
    /// `ETHTOOL_MSG_STATS_GET`; the request.
    pub const ETHTOOL_NETLINK: u32 = 18;
    /// One buffer of a dump of `ETHTOOL_MSG_STATS_GET`; the dump's `netlink_callback`.
    pub const ETHTOOL_DUMP: u32 = 19;
}

/// Bits of [`Call::state`].
pub mod state {
    /// The call passed the filters, and began while the program was armed.
    pub const WANTED: u32 = 1 << 0;
    /// It is not known yet whether the call reads counters.
    pub const UNIDENTIFIED: u32 = 1 << 1;
    /// The call's values are in the ring buffer.
    pub const VALUES_SENT: u32 = 1 << 2;
    /// The ring buffer had no room for one of the call's payloads.
    pub const PAYLOAD_DROPPED: u32 = 1 << 3;
    /// [`Call::detail`](super::Call::detail) is set.
    pub const HAS_DETAIL: u32 = 1 << 4;
    /// The hook that captures the values has run, and must not capture again.
    pub const CAPTURED: u32 = 1 << 5;
    /// The umad request is in `REQUESTS`, waiting for its response.
    pub const PENDING: u32 = 1 << 6;
    /// A local umad client, on the device file [`Call::device_number`](super::Call), is waiting
    /// for the response to a request with the same transaction id. [`Call::detail`](super::Call)
    /// is the LID that it asked.
    pub const LOCAL_SENDER: u32 = 1 << 7;
    /// A port of this host answered the umad request.
    pub const ANSWERED_LOCALLY: u32 = 1 << 8;
}

/// Why the program could not record a call. It indexes [`Control::lost`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Loss {
    /// The ring buffer had no room.
    RingFull,
    /// The entry hook did not run, or `CALLS` was full.
    StartMissed,
    /// A thread began a call before the return of its previous call was seen.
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

/// The only value of the `CONTROL` map.
///
/// User space maps it into memory. Reading it through `bpf(2)` would disable kprobes on that CPU
/// during the system call, and so lose events.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Control {
    /// Nonzero while new calls are recorded.
    pub armed: u64,
    /// The number of entries in `REQUESTS`.
    pub requests: u64,
    /// The number of umad calls whose return was missed. Each may have consumed a response.
    pub missed_umad_returns: u64,
    /// The number of lost calls, indexed by [`Loss`].
    pub lost: [u64; Loss::ALL.len()],
    /// The offsets named in [`LATE_OFFSETS`].
    pub late_offsets: [u64; LATE_OFFSETS.len()],
}

/// Offsets into the structs of a module that may load after the program's globals are frozen.
/// User space sets them before it attaches the hook that reads them.
pub const LATE_OFFSETS: [&str; 2] = ["MLX5_DESCRIPTIONS", "MLX5_DESCRIPTION_COUNT"];

/// One call: the state kept for its thread while it runs, and the record sent when it returns.
///
/// The record ends before `scratch`, and before `device` if that is empty.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// One of [`tag`].
    pub tag: u32,
    /// Bits of [`state`].
    pub state: u32,
    /// The result of `bpf_get_current_pid_tgid`, which is in the initial pid namespace.
    pub thread: u64,
    /// When the call began, on the monotonic clock.
    pub start_ns: u64,
    /// When the call returned.
    pub end_ns: u64,
    /// The caller's cgroup v2 id.
    pub cgroup_id: u64,
    /// The [`Payload::start_ns`] of the thread's [`tag::CALLER`] payload; zero if there is none.
    pub described_ns: u64,
    /// The address of the object being read; see [`tag`].
    pub object: u64,
    /// The address of the buffer that receives the values.
    pub buffer: u64,
    /// The uverbs flags, whether a hardware statistic was cached, the index of the device in an
    /// RDMA netlink request, perf's `read_format`, or the inode of ethtool's network namespace.
    pub detail: u64,
    /// The PMA request, as far as it is known.
    pub mad: MadRequest,
    /// The call's return value, or a negative errno.
    pub result: i32,
    /// The device file's number, in the kernel's own encoding; zero if there is none.
    pub device_number: u32,
    /// The port; zero if there is none, or if a [`Payload`] holds it.
    pub port: u64,
    /// The calling thread's name.
    pub comm: [u8; COMM_LEN],
    /// The device's name; empty if the hook cannot reach it.
    pub device: [u8; DEVICE_NAME_LEN],
    /// State that the read path keeps between its hooks.
    pub scratch: [u64; 3],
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
    /// The peer's LID; zero if it is unknown.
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

/// The key of `REQUESTS`, the map of pending umad requests.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RequestKey {
    /// The client's `file`.
    pub file: u64,
    /// [`MadRequest::id`].
    pub id: u64,
}

/// The header of bytes that belong to the [`Call`] with the same `thread` and `start_ns`.
///
/// The bytes are sent while the kernel's buffer is alive, before the call's result is known. That
/// keeps up to 64 KiB for each sleeping reader out of `CALLS`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Payload {
    /// One of the payloads in [`tag`].
    pub tag: u32,
    /// The number of valid bytes after the header. The rest of the record is padding.
    pub len: u32,
    /// The call's [`Call::thread`].
    pub thread: u64,
    /// The call's [`Call::start_ns`].
    pub start_ns: u64,
}

/// The process of a thread that makes calls. Ids are those of the initial namespaces.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Caller {
    /// The real user id.
    pub uid: u32,
    /// The parent's pid.
    pub ppid: u32,
    /// The whole length of the command line, which its payload may fall short of.
    pub cmdline_len: u32,
    /// Nonzero if every name of the cgroup's path was sent.
    pub has_cgroup: u32,
    /// The name of the process's main thread.
    pub comm: [u8; COMM_LEN],
    /// The name of the parent's main thread.
    pub parent_comm: [u8; COMM_LEN],
}

/// The [`tag::VALUES`] payload of a sysfs read. Each field is NUL-terminated.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SysfsFile {
    /// The file's name.
    pub name: [u8; 128],
    /// The name of the port's directory; empty for a file of the device itself.
    pub port: [u8; 8],
    /// The file's content.
    pub text: [u8; 32],
}

/// An event's attributes and identity. A perf read's [`tag::NAMES`] payload has one for each event.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PerfEvent {
    /// `type`.
    pub pmu: u32,
    /// The first 32 of the one-bit flags.
    pub flags: u32,
    /// `config`.
    pub config: u64,
    /// For a hardware or cache event, the `type` of the PMU that counts it.
    pub owner: u32,
    /// The CPU that the event counts on, or -1 for any.
    pub cpu: i32,
    /// The id that is unique to the event, as `PERF_FORMAT_ID` would give it.
    pub id: u64,
}
