//! Looks at the start of a stream without consuming it.

use std::io::{self, Cursor, Read};

/// How many bytes are enough to recognise a file's format.
const PEEK_LEN: u64 = 1024;

/// Returns the start of `input`, and a reader that still yields all of `input`.
pub fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::with_capacity(PEEK_LEN as usize);
    input.by_ref().take(PEEK_LEN).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(input)))
}
