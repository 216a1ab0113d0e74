//! PortCounters through `/dev/infiniband/umad*`, as `perfquery` reads them.
//!
//! A request is one `write` and its answer a later `read`, perhaps in another thread. Both are
//! taken from the client's own buffer, which is user ABI: `include/uapi/rdma/ib_user_mad.h`.

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    macros::{fexit, kprobe, map},
    maps::{HashMap, LruHashMap},
    programs::{FExitContext, ProbeContext},
};
use kcompat_ebpf::{Call, Loss, MAD_LEN, MAX_CALLS, RequestKey, state, tag};

use crate::{
    calls, control, mad_abi, memory,
    output::{self, From},
};

const STATUS: u64 = 4;
const LID: u64 = 28;
/// The header's length before and after a client has asked for P_Key indices.
const OLD_HEADER_LEN: u64 = 56;
const HEADER_LEN: u64 = 64;

/// The index of [`Call::notes`] that is nonzero in a `write`.
const IS_WRITE: usize = 0;

/// The requests that wait for their answers.
#[map]
static REQUESTS: HashMap<RequestKey, Call> = HashMap::with_max_entries(MAX_CALLS, 0);
/// By the id alone, as the wire shows it: who waits for an answer with that id.
#[map]
static SENT: LruHashMap<u32, Senders> = LruHashMap::with_max_entries(MAX_CALLS, 0);

#[repr(C)]
struct Senders {
    /// Several clients can wait for one id.
    count: u64,
    /// The device file that the last of them wrote to.
    device_number: u64,
}

/// The device file of a client here that waits for an answer with this id.
#[inline(always)]
pub fn sender_of(id: u32) -> Option<u32> {
    // SAFETY: the value is copied at once.
    let senders = unsafe { SENT.get(id) }?;
    (senders.count.cast_signed() > 0).then_some(senders.device_number as u32)
}

#[inline(always)]
fn count_sender(id: u32, change: i64, device_number: Option<u32>) {
    if let Some(senders) = SENT.get_ptr_mut(id) {
        // SAFETY: the pointer is to a map value, which outlives the program's run.
        unsafe {
            control::add(&raw mut (*senders).count, change);
            if let Some(number) = device_number {
                (*senders).device_number = number.into();
            }
        }
    }
}

/// `ib_umad_write(file, buffer, count, position)`.
#[kprobe]
pub fn umad_write(ctx: ProbeContext) -> u32 {
    let mut call = begin(&ctx);
    call.notes[IS_WRITE] = 1;
    if call.state & state::WANTED != 0 {
        call.device_number = memory::device_number(call.object);
        // Filed at once, because the answer can be read before this call returns.
        if identify(&mut call) && file(&call) {
            call.state |= state::FILED;
        }
        calls::open(&call);
    }
    0
}

/// `ib_umad_read(file, buffer, count, position)`.
#[kprobe]
pub fn umad_read(ctx: ProbeContext) -> u32 {
    calls::open(&begin(&ctx));
    0
}

/// `ib_umad_close(inode, file)`. Only the loader can search the requests for those of one file.
#[kprobe]
pub fn umad_close(ctx: ProbeContext) -> u32 {
    calls::abandon();
    if control::REQUESTS.get() != 0 {
        let _ = output::send_call(&calls::begin(tag::UMAD_CLOSED, ctx.arg(1).unwrap_or(0)));
    }
    0
}

/// The return of `vfs_write(file, buffer, count, position)`.
#[fexit]
pub fn umad_written(ctx: FExitContext) -> u32 {
    if let Some(call) = current_on(ctx.arg(0)) {
        written(call, ctx.arg(4));
        calls::close();
    }
    0
}

/// The return of `vfs_read(file, buffer, count, position)`.
#[fexit]
pub fn umad_was_read(ctx: FExitContext) -> u32 {
    if let Some(call) = current_on(ctx.arg(0)) {
        let _ = answer(call, ctx.arg(4));
        calls::close();
    }
    0
}

/// Completes this thread's `read` or `write`.
#[inline(always)]
pub fn leave(call: &mut Call, result: i64) {
    if call.notes[IS_WRITE] != 0 {
        written(call, result);
    } else {
        let _ = answer(call, result);
    }
    calls::close();
}

#[inline(always)]
fn current_on(file: u64) -> Option<&'static mut Call> {
    calls::current_of(tag::MAD_UMAD).filter(|call| call.object == file)
}

#[inline(always)]
fn begin(ctx: &ProbeContext) -> Call {
    let mut call = calls::begin(tag::MAD_UMAD, ctx.arg(0).unwrap_or(0));
    call.buffer = ctx.arg(1).unwrap_or(0);
    call.state |= state::UNIDENTIFIED;
    call
}

/// Where the MAD begins. A PMA's would be a P_Key index of 1025 in the longer header.
#[inline(always)]
fn mad_in(buffer: u64) -> u64 {
    let is_old = mad_abi::header(buffer + OLD_HEADER_LEN, memory::user).is_some();
    buffer + if is_old { OLD_HEADER_LEN } else { HEADER_LEN }
}

/// Whether the buffer holds a request for counters. It may not have been paged in at entry.
#[inline(always)]
fn identify(call: &mut Call) -> bool {
    if call.state & state::UNIDENTIFIED != 0
        && let Some(request) = mad_abi::request(mad_in(call.buffer), memory::user)
        && let Some(lid) = memory::user(call.buffer + LID)
    {
        call.mad = request;
        call.mad.lid = u16::from_be_bytes(lid);
        call.state &= !state::UNIDENTIFIED;
    }
    calls::is_wanted(call)
}

#[inline(always)]
fn key(file: u64, id: u32) -> RequestKey {
    RequestKey {
        file,
        id: id.into(),
    }
}

#[inline(always)]
fn file(call: &Call) -> bool {
    let is_filed = REQUESTS
        .insert(key(call.object, call.mad.id), call, BPF_NOEXIST.into())
        .is_ok();
    if is_filed {
        control::REQUESTS.add(1);
        let none = Senders {
            count: 0,
            device_number: 0,
        };
        let _ = SENT.insert(call.mad.id, none, BPF_NOEXIST.into());
        count_sender(call.mad.id, 1, Some(call.device_number));
    }
    is_filed
}

/// Takes a request out of the table, and says whether it was there.
#[inline(always)]
fn withdraw(file: u64, id: u32) -> bool {
    let was_there = REQUESTS.remove(key(file, id)).is_ok();
    if was_there {
        control::REQUESTS.add(-1);
        count_sender(id, -1, None);
    }
    was_there
}

#[inline(always)]
fn written(call: &mut Call, result: i64) {
    if !identify(call) {
        return;
    }
    let is_filed = call.state & state::FILED != 0;
    if result < 0 {
        if is_filed {
            withdraw(call.object, call.mad.id);
        }
        calls::report(call, result);
    } else if !is_filed {
        // If an earlier request has the same id, nothing would tell their answers apart.
        let is_reused = withdraw(call.object, call.mad.id);
        if is_reused {
            control::count(Loss::EndMissed);
        }
        if is_reused || !file(call) {
            control::count(Loss::StartMissed);
        }
    }
}

/// Completes the request that this `read` got the answer to. A failed `read` leaves it queued.
#[inline(always)]
fn answer(read: &Call, result: i64) -> Option<()> {
    if result <= 0 {
        return None;
    }
    let mad = mad_in(read.buffer);
    let header = mad_abi::header(mad, memory::user)?;
    // A request that timed out comes back as itself, with a status.
    let status: u32 = memory::user(read.buffer + STATUS)?;
    if status == 0 && header.method != mad_abi::GET_RESPONSE {
        return None;
    }
    let request = REQUESTS.get_ptr_mut(key(read.object, header.id))?;
    // SAFETY: the kernel hands each answer to one reader, which alone uses the entry from here.
    let request = unsafe { &mut *request };
    if header.attribute != request.mad.attribute {
        return None;
    }
    if status == 0 {
        output::send_up_to::<MAD_LEN>(request, tag::VALUES, From::User(mad), MAD_LEN as u64);
    }
    calls::report(request, -i64::from(status));
    withdraw(read.object, header.id).then_some(())
}
