//! PortCounters that another node asks this one for.

use aya_ebpf::{macros::kprobe, programs::ProbeContext};
use kcompat_ebpf::{MAD_LEN, state, tag};

use crate::{
    calls, filter, mad_abi,
    memory::{self, offsets},
    output::{self, From},
    umad,
};

offsets!(WC_SOURCE_LID);

/// A datagram is received into one buffer: room for a global route header, and then the MAD.
const GRH_LEN: u64 = 40;

/// `agent_send_response(reply, grh, completion, device, port, ...)`.
#[kprobe]
pub fn mad_wire(ctx: ProbeContext) -> u32 {
    let _ = answered(&ctx);
    0
}

#[inline(always)]
fn answered(ctx: &ProbeContext) -> Option<()> {
    // The thread is a worker of the kernel's, which says nothing of who asked.
    if filter::selects_callers() {
        return None;
    }
    let request = mad_abi::request(ctx.arg::<u64>(1)? + GRH_LEN, memory::kernel)?;
    let mut call = calls::begin(tag::MAD_WIRE, 0);
    call.mad = request;
    call.mad.lid = memory::member::<u32>(ctx.arg(2)?, &WC_SOURCE_LID)? as u16;
    call.port = u64::from(ctx.arg::<u64>(4)? as u32);
    calls::set_device(&mut call, ctx.arg(3)?);
    if !calls::is_wanted(&call) {
        return None;
    }
    let reply = From::Kernel(ctx.arg(0)?);
    output::send_up_to::<MAD_LEN>(&mut call, tag::VALUES, reply, MAD_LEN as u64);

    if let Some(sender) = umad::sender_of(request.id) {
        // The client's own record stands for this MAD, so losing this one is no loss.
        call.state |= state::ECHO;
        call.device_number = sender;
        return calls::send(&mut call, 0).ok();
    }
    calls::report(&mut call, 0);
    Some(())
}
