//! Asks the kernel for the name of an RDMA device by its index, which sysfs does not show.
//!
//! The numbers are those of `include/uapi/rdma/rdma_netlink.h`.

use std::{os::fd::AsRawFd as _, path::Path};

use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

use super::DEV_NAME;
use crate::decode::{devices::RDMA_DEVICES, netlink};

/// `RDMA_NLDEV_CMD_GET`, of the client `RDMA_NL_NLDEV`.
const GET_DEVICE: u16 = 5 << 10 | 1;
const IS_REQUEST: u16 = 1;
const DEV_INDEX: u16 = 1;

/// Returns `None` if there is no such device.
pub fn name(index: u64) -> Option<String> {
    // Opening the socket would load the RDMA modules.
    if !Path::new(RDMA_DEVICES).exists() {
        return None;
    }
    let pair = |halves: [u16; 2]| bytemuck::cast::<_, u32>(halves);
    let header = [24, pair([GET_DEVICE, IS_REQUEST]), 0, 0];
    let request = [&header[..], &[pair([8, DEV_INDEX]), index.try_into().ok()?]].concat();

    // The kernel answers during `send`, so there is nothing to wait for.
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let (family, protocol) = (AddressFamily::Netlink, SockProtocol::NetlinkRDMA);
    let socket = socket::socket(family, SockType::Raw, flags, protocol).ok()?;
    socket::send(
        socket.as_raw_fd(),
        bytemuck::cast_slice(&request),
        MsgFlags::empty(),
    )
    .ok()?;
    let mut reply = [0; 8192];
    let len = socket::recv(socket.as_raw_fd(), &mut reply, MsgFlags::empty()).ok()?;
    match netlink::messages(reply.get(..len)?)?[..] {
        [(GET_DEVICE, attributes)] => netlink::string(attributes, DEV_NAME),
        _ => None,
    }
}
