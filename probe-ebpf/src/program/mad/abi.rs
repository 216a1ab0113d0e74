//! Performance management MADs, as the InfiniBand specification lays them out.

use kcompat_ebpf::MadRequest;

/// The base version, class and class version that begin a PMA MAD. Omni-Path has another base.
const SIGNATURE: [u8; 3] = [1, 4, 1];
/// The method of a response.
pub const GET_RESPONSE: u8 = 0x81;

const DATA: u64 = 64;

/// The start of a MAD's common header.
#[derive(Clone, Copy)]
pub struct Header {
    pub method: u8,
    pub id: u32,
    pub attribute: u16,
}

/// Returns the header at `mad` if it is of the PMA's class. `read` reads four bytes at an address.
#[inline(always)]
pub fn header(mad: u64, read: impl Fn(u64) -> Option<[u8; 4]>) -> Option<Header> {
    let [base, class, version, method] = read(mad)?;
    if [base, class, version] != SIGNATURE {
        return None;
    }
    let [high, low, ..] = read(mad + 16)?;
    Some(Header {
        method,
        id: u32::from_be_bytes(read(mad + 12)?),
        attribute: u16::from_be_bytes([high, low]),
    })
}

/// Returns the request at `mad` if it reads or resets a port's counters. Its LID is left at zero.
#[inline(always)]
pub fn request(mad: u64, read: impl Fn(u64) -> Option<[u8; 4]>) -> Option<MadRequest> {
    let Header {
        method,
        id,
        attribute,
    } = header(mad, &read)?;
    if !matches!(method, MadRequest::GET | MadRequest::SET) {
        return None;
    }
    let select2 = match attribute {
        MadRequest::PORT_COUNTERS => read(mad + DATA + 16)?[2].into(),
        MadRequest::EXTENDED => u32::from_be_bytes(read(mad + DATA + 4)?),
        _ => return None,
    };
    let [_, port_select, high, low] = read(mad + DATA)?;
    Some(MadRequest {
        id,
        select2,
        select: u16::from_be_bytes([high, low]),
        attribute,
        lid: 0,
        method,
        port_select,
    })
}
