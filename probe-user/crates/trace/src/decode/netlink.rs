//! Splits netlink messages and attributes.

use super::bytes::{c_string, split_pod};

/// The size of `struct nlmsghdr`.
pub const MESSAGE_HEADER_LEN: usize = 16;
/// The size of `struct nlattr`, which is also the alignment of attributes and messages.
const ATTRIBUTE_HEADER_LEN: usize = 4;
const ATTRIBUTE_TYPE_MASK: u16 = 0x3fff;

/// Returns the type and the payload of each message; `None` if one is cut short.
pub fn messages(mut rest: &[u8]) -> Option<Vec<(u16, &[u8])>> {
    let mut messages = Vec::new();
    while !rest.is_empty() {
        let (len, after_len) = split_pod::<u32>(rest)?;
        let payload = rest.get(MESSAGE_HEADER_LEN..len as usize)?;
        messages.push((split_pod(after_len)?.0, payload));
        let padded_len = (len as usize).next_multiple_of(ATTRIBUTE_HEADER_LEN);
        rest = rest.get(padded_len..).unwrap_or_default();
    }
    Some(messages)
}

/// Returns the type and the payload of each attribute.
pub fn attributes(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let ([len, kind], _) = split_pod::<[u16; 2]>(rest)?;
        let payload = rest.get(ATTRIBUTE_HEADER_LEN..len.into())?;
        let padded_len = usize::from(len).next_multiple_of(ATTRIBUTE_HEADER_LEN);
        rest = rest.get(padded_len..).unwrap_or_default();
        Some((kind & ATTRIBUTE_TYPE_MASK, payload))
    })
}

/// Returns the payload of each attribute of type `kind`.
pub fn find_all(bytes: &[u8], kind: u16) -> impl Iterator<Item = &[u8]> {
    attributes(bytes).filter_map(move |(found, payload)| (found == kind).then_some(payload))
}

/// Returns the payload of the first attribute of type `kind`.
pub fn find(bytes: &[u8], kind: u16) -> Option<&[u8]> {
    find_all(bytes, kind).next()
}

/// Returns the first attribute of type `kind` as an integer.
pub fn number<T: bytemuck::Pod>(bytes: &[u8], kind: u16) -> Option<T> {
    Some(split_pod(find(bytes, kind)?)?.0)
}

/// Returns the first attribute of type `kind` as text.
pub fn string(bytes: &[u8], kind: u16) -> Option<String> {
    find(bytes, kind).map(c_string)
}
