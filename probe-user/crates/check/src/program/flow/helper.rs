//! The helpers whose effects on registers and the stack the analysis models.

// The numbers are those in `include/uapi/linux/bpf.h`.
const MAP_LOOKUP_ELEM: i32 = 1;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const PROBE_READ: i32 = 4;
const TRACE_PRINTK: i32 = 6;
const PERF_EVENT_OUTPUT: i32 = 25;
pub const GET_CURRENT_TASK: i32 = 35;
const PROBE_READ_STR: i32 = 45;
const MAP_PUSH_ELEM: i32 = 87;
const SKB_OUTPUT: i32 = 111;
const PROBE_READ_KERNEL: i32 = 113;
const PROBE_READ_KERNEL_STR: i32 = 115;
const XDP_OUTPUT: i32 = 121;
const SEQ_PRINTF: i32 = 126;
const SEQ_WRITE: i32 = 127;
const RINGBUF_OUTPUT: i32 = 130;
pub const GET_CURRENT_TASK_BTF: i32 = 158;
const FOR_EACH_MAP_ELEM: i32 = 164;
/// The number of `bpf_task_pt_regs`.
pub const TASK_PT_REGS: i32 = 175;
const TRACE_VPRINTK: i32 = 177;
const FIND_VMA: i32 = 180;
const LOOP: i32 = 181;
const MAP_LOOKUP_PERCPU_ELEM: i32 = 195;
const USER_RINGBUF_DRAIN: i32 = 209;

/// What a call does with the stack memory that its arguments point to.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum StackEffect {
    /// It only reads a map's key or value, whose size is not an argument.
    ReadsMapEntry,
    /// It only reads buffers, each of which is followed by its size.
    ReadsBuffers,
    /// It copies `r2` bytes of kernel memory from `r3` to `r1`.
    CopiesMemory,
    /// It copies a kernel string of up to `r2` bytes from `r3` to `r1`.
    CopiesString,
    /// It may write any buffer, which may be followed by its size.
    WritesBuffers,
    /// It may write any buffer, to an unknown extent.
    Unknown,
}

/// `helper` is `None` for a call of a kfunc or a global subprogram.
pub fn stack_effect(helper: Option<i32>) -> StackEffect {
    match helper {
        Some(
            MAP_LOOKUP_ELEM
            | MAP_UPDATE_ELEM
            | MAP_DELETE_ELEM
            | MAP_PUSH_ELEM
            | MAP_LOOKUP_PERCPU_ELEM,
        ) => StackEffect::ReadsMapEntry,
        Some(
            TRACE_PRINTK | TRACE_VPRINTK | SEQ_PRINTF | SEQ_WRITE | PERF_EVENT_OUTPUT | SKB_OUTPUT
            | XDP_OUTPUT | RINGBUF_OUTPUT,
        ) => StackEffect::ReadsBuffers,
        Some(PROBE_READ | PROBE_READ_KERNEL) => StackEffect::CopiesMemory,
        Some(PROBE_READ_STR | PROBE_READ_KERNEL_STR) => StackEffect::CopiesString,
        None | Some(0) => StackEffect::Unknown,
        Some(_) => StackEffect::WritesBuffers,
    }
}

/// Returns the register that points to the kernel memory that `helper` copies.
pub fn source_register(helper: i32) -> Option<usize> {
    match helper {
        RINGBUF_OUTPUT => Some(2),
        PROBE_READ | PROBE_READ_STR | PROBE_READ_KERNEL | PROBE_READ_KERNEL_STR => Some(3),
        PERF_EVENT_OUTPUT => Some(4),
        _ => None,
    }
}

/// Returns the register in which `helper` takes `callback_ctx`, and the one in which its callback
/// receives it.
pub fn callback_context(helper: i32) -> Option<(usize, usize)> {
    match helper {
        FOR_EACH_MAP_ELEM => Some((3, 4)),
        FIND_VMA => Some((4, 3)),
        LOOP | USER_RINGBUF_DRAIN => Some((3, 2)),
        _ => None,
    }
}
