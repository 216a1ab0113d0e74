//! Streams an index within limits, whatever it unpacks to.

use std::io::{self, BufRead, BufReader, Read};

use kcompat_kernel::archive::decompress;

/// The limit for an index, unpacked.
const MAX_BYTES: u64 = 8 << 30;
/// The limit for what is held in memory at once, which is at most the entry of one package.
const MAX_ITEM_BYTES: u64 = 8 << 20;

/// A decompressed index. Call [`Self::next_item`] before each entry.
pub struct Stream<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    position: u64,
    item_start: u64,
}

impl<'a> Stream<'a> {
    pub fn new(input: impl Read + 'a) -> io::Result<Self> {
        Ok(Self {
            input: BufReader::with_capacity(1 << 16, decompress(input)?),
            position: 0,
            item_start: 0,
        })
    }

    pub fn next_item(&mut self) {
        self.item_start = self.position;
    }
}

impl BufRead for Stream<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position > MAX_BYTES {
            let limit = MAX_BYTES >> 30;
            return Err(io::Error::other(format!(
                "it unpacks to more than {limit} GiB, the limit for an index"
            )));
        }
        if self.position - self.item_start > MAX_ITEM_BYTES {
            let limit = MAX_ITEM_BYTES >> 20;
            return Err(io::Error::other(format!(
                "it has an entry of more than {limit} MiB, the limit in an index"
            )));
        }
        self.input.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.position += len as u64;
        self.input.consume(len);
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}
