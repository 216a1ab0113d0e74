//! PortCounters requests that arrive from another node.

use core::mem::MaybeUninit;

use aya_ebpf::{macros::kprobe, programs::ProbeContext};
use kcompat_ebpf::{MAD_LEN, state, tag};

use super::{abi, umad};
use crate::{
    calls, filter,
    memory::{self, offsets},
    output::{self, Source},
};

offsets!(WC_SOURCE_LID);

/// A receive buffer begins with room for a global route header, which the MAD follows.
const GRH_LEN: u64 = 40;

/// `agent_send_response(reply, grh, completion, device, port, ...)`.
#[kprobe]
pub fn mad_wire(ctx: ProbeContext) -> u32 {
    let _ = record_response(&ctx);
    0
}

#[inline(always)]
fn record_response(ctx: &ProbeContext) -> Option<()> {
    let request = abi::request(ctx.arg::<u64>(1)? + GRH_LEN, memory::kernel)?;
    let mut slot = MaybeUninit::uninit();
    let call = calls::begin(&mut slot, tag::MAD_WIRE, 0);
    call.mad = request;
    umad::note_answer(call);
    // The thread is a kernel worker, which says nothing about the requester.
    if filter::selects_callers() {
        return None;
    }
    call.mad.lid = memory::member::<u32>(ctx.arg(2)?, &WC_SOURCE_LID).unwrap_or(0) as u16;
    call.port = u64::from(ctx.arg::<u64>(4)? as u32);
    calls::set_device(call, ctx.arg(3)?);
    if !calls::is_wanted(call) {
        return None;
    }
    let reply = Source::Kernel(ctx.arg(0)?);
    output::send_up_to::<MAD_LEN>(call, tag::VALUES, reply, MAD_LEN as u64);

    if call.state & state::LOCAL_SENDER != 0 {
        // The local client's own record covers this MAD, so a failure to send is not a loss.
        return calls::send(call, 0).ok();
    }
    calls::report_as_is(call, 0);
    Some(())
}
