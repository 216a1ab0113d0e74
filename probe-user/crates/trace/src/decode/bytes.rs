//! Reads C values from bytes of any alignment.

use bytemuck::Pod;

/// Returns the `T` at the start of `bytes`, and the remaining bytes.
pub fn split_pod<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (value, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(value), rest))
}

/// Returns the array of `T` in `bytes`, ignoring an incomplete last element.
pub fn array_of<T: Pod>(bytes: &[u8]) -> impl ExactSizeIterator<Item = T> {
    (bytes.chunks_exact(size_of::<T>())).map(bytemuck::pod_read_unaligned)
}

/// Returns the text before the first NUL, with invalid UTF-8 replaced.
pub fn c_string(bytes: &[u8]) -> String {
    let len = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..len]).into_owned()
}
