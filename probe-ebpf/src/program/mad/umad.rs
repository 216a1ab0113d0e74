//! PortCounters through `/dev/infiniband/umad*`, as `perfquery` reads them.
//!
//! A request is one `write` and its response a later `read`, perhaps in another thread. Both are
//! copied from the client's own buffer, which is user ABI: `include/uapi/rdma/ib_user_mad.h`.

use core::mem::MaybeUninit;

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    macros::{fexit, kprobe, map},
    maps::{HashMap, LruHashMap},
    programs::{FExitContext, ProbeContext},
};
use kcompat_ebpf::{Call, Loss, MAD_LEN, MAX_CALLS, MadRequest, RequestKey, state, tag};

use super::abi;
use crate::{
    caller, calls, control, memory,
    output::{self, Source},
};

const STATUS: u64 = 4;
const LID: u64 = 28;
/// The header's length before and after a client has asked for P_Key indices.
const OLD_HEADER_LEN: u64 = 56;
const HEADER_LEN: u64 = 64;

/// The index of [`Call::scratch`] that is nonzero in a `write`.
const IS_WRITE: usize = 0;

/// The pending requests: written, and waiting for a response.
#[map]
static REQUESTS: HashMap<RequestKey, Call> = HashMap::with_max_entries(MAX_CALLS, 0);
/// The senders of pending requests, by transaction id alone, which is all that the wire shows.
#[map]
static SENT: LruHashMap<u32, Senders> = LruHashMap::with_max_entries(MAX_CALLS, 0);

#[repr(C)]
struct Senders {
    /// Several clients can wait for one id.
    count: u64,
    /// The device file that the last of them wrote to.
    device_number: u32,
    /// The LID that the last of them asked.
    lid: u16,
    /// Nonzero once a port of this host has answered that request.
    is_answered: u16,
}

/// Notes that this host answers the request of `call`, and marks the call if a local client is
/// waiting for a request with its id.
#[inline(always)]
pub fn note_answer(call: &mut Call) {
    // SAFETY: the pointer is to a map value, which outlives the program's run.
    let senders = SENT
        .get_ptr_mut(call.mad.id)
        .map(|senders| unsafe { &mut *senders });
    if let Some(senders) = senders.filter(|senders| senders.count.cast_signed() > 0) {
        senders.is_answered = 1;
        call.state |= state::LOCAL_SENDER;
        call.device_number = senders.device_number;
        call.detail = senders.lid.into();
    }
}

#[inline(always)]
fn is_answered_locally(request: &MadRequest) -> bool {
    // SAFETY: the value is read at once.
    unsafe { SENT.get(request.id) }
        .is_some_and(|senders| senders.is_answered != 0 && senders.lid == request.lid)
}

/// Counts `sender` as waiting for `id` or, without one, counts one client less.
#[inline(always)]
fn count_sender(id: u32, sender: Option<&Call>) {
    if let Some(senders) = SENT.get_ptr_mut(id) {
        // SAFETY: the pointer is to a map value, which outlives the program's run.
        unsafe {
            if let Some(call) = sender {
                if (*senders).count == 0 || (*senders).lid != call.mad.lid {
                    (*senders).is_answered = 0;
                }
                (*senders).device_number = call.device_number;
                (*senders).lid = call.mad.lid;
            }
            control::add(
                &raw mut (*senders).count,
                if sender.is_some() { 1 } else { -1 },
            );
        }
    }
}

/// `ib_umad_write(file, buffer, count, position)`.
#[kprobe]
pub fn umad_write(ctx: ProbeContext) -> u32 {
    let mut slot = MaybeUninit::uninit();
    let call = begin(&mut slot, &ctx);
    call.scratch[IS_WRITE] = 1;
    if call.state & state::WANTED != 0 {
        call.device_number = memory::device_number(call.object);
        // Added at entry, because the response can be read before this call returns.
        if identify(call) && add_pending(call) {
            call.state |= state::PENDING;
        }
        calls::open(call);
    }
    0
}

/// `ib_umad_read(file, buffer, count, position)`.
#[kprobe]
pub fn umad_read(ctx: ProbeContext) -> u32 {
    let mut slot = MaybeUninit::uninit();
    let call = begin(&mut slot, &ctx);
    calls::open(call);
    0
}

/// `ib_umad_close(inode, file)`. Only user space can search `REQUESTS` for one file's entries.
#[kprobe]
pub fn umad_close(ctx: ProbeContext) -> u32 {
    calls::abandon();
    if control::REQUESTS.get() != 0 {
        let mut slot = MaybeUninit::uninit();
        let call = calls::begin(&mut slot, tag::UMAD_CLOSED, ctx.arg(1).unwrap_or(0));
        let _ = output::send_call(call);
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
        let _ = complete_request(call, ctx.arg(4));
        calls::close();
    }
    0
}

/// Completes the current thread's `read` or `write`.
#[inline(always)]
pub fn leave(call: &mut Call, result: i64) {
    if call.scratch[IS_WRITE] != 0 {
        written(call, result);
    } else {
        let _ = complete_request(call, result);
    }
    calls::close();
}

#[inline(always)]
fn current_on(file: u64) -> Option<&'static mut Call> {
    calls::current_of(tag::MAD_UMAD).filter(|call| call.object == file)
}

#[inline(always)]
fn begin<'a>(slot: &'a mut MaybeUninit<Call>, ctx: &ProbeContext) -> &'a mut Call {
    let call = calls::begin(slot, tag::MAD_UMAD, ctx.arg(0).unwrap_or(0));
    call.buffer = ctx.arg(1).unwrap_or(0);
    call.state |= state::UNIDENTIFIED;
    call
}

/// Returns the address of the MAD in a client's buffer. A PMA signature after the short header is
/// unambiguous: in the long header, those bytes would be a P_Key index of 1025.
#[inline(always)]
fn mad_address(buffer: u64) -> u64 {
    let is_old = abi::header(buffer + OLD_HEADER_LEN, memory::user).is_some();
    buffer + if is_old { OLD_HEADER_LEN } else { HEADER_LEN }
}

/// Whether the buffer holds a request for counters. It may not have been paged in at entry.
#[inline(always)]
fn identify(call: &mut Call) -> bool {
    if call.state & state::UNIDENTIFIED != 0
        && let Some(request) = abi::request(mad_address(call.buffer), memory::user)
        && let Some(lid) = memory::user(call.buffer + LID)
    {
        call.mad = request;
        call.mad.lid = u16::from_be_bytes(lid);
        call.state &= !state::UNIDENTIFIED;
        // The response may be read by another thread. A reset gets a description of its own.
        let is_reset = request.method == MadRequest::SET;
        caller::describe(call, if is_reset { 0 } else { caller::MAX_AGE_NS });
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
fn add_pending(call: &Call) -> bool {
    let is_pending = REQUESTS
        .insert(key(call.object, call.mad.id), call, BPF_NOEXIST.into())
        .is_ok();
    if is_pending {
        control::REQUESTS.add(1);
        let none = Senders {
            count: 0,
            device_number: 0,
            lid: 0,
            is_answered: 0,
        };
        let _ = SENT.insert(call.mad.id, none, BPF_NOEXIST.into());
        count_sender(call.mad.id, Some(call));
    }
    is_pending
}

/// Removes a pending request. Returns whether it was there.
#[inline(always)]
fn remove_pending(file: u64, id: u32) -> bool {
    let was_there = REQUESTS.remove(key(file, id)).is_ok();
    if was_there {
        control::REQUESTS.add(-1);
        count_sender(id, None);
    }
    was_there
}

#[inline(always)]
fn written(call: &mut Call, result: i64) {
    if !identify(call) {
        return;
    }
    let is_pending = call.state & state::PENDING != 0;
    if result < 0 {
        if is_pending {
            remove_pending(call.object, call.mad.id);
        }
        calls::report_as_is(call, result);
    } else if !is_pending {
        // If an earlier request has the same id, their responses cannot be told apart.
        let is_reused = remove_pending(call.object, call.mad.id);
        if is_reused {
            control::count(Loss::EndMissed);
        }
        if is_reused || !add_pending(call) {
            control::count(Loss::StartMissed);
        }
    }
}

/// Completes the request whose response this `read` returned. A failed `read` leaves it queued.
#[inline(always)]
fn complete_request(read: &Call, result: i64) -> Option<()> {
    if result <= 0 {
        return None;
    }
    let mad = mad_address(read.buffer);
    let header = abi::header(mad, memory::user)?;
    // A request that timed out comes back as itself, with a status.
    let status: u32 = memory::user(read.buffer + STATUS)?;
    if status == 0 && header.method != abi::GET_RESPONSE {
        return None;
    }
    let request = REQUESTS.get_ptr_mut(key(read.object, header.id))?;
    // SAFETY: the kernel hands each response to one reader, which alone uses the entry from here.
    let request = unsafe { &mut *request };
    if header.attribute != request.mad.attribute {
        return None;
    }
    if status == 0 {
        output::send_up_to::<MAD_LEN>(request, tag::VALUES, Source::User(mad), MAD_LEN as u64);
    }
    if is_answered_locally(&request.mad) {
        request.state |= state::ANSWERED_LOCALLY;
    }
    calls::report_as_is(request, -i64::from(status));
    remove_pending(read.object, header.id).then_some(())
}
