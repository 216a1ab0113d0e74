//! Decodes the blocks of a large xz file on every core.

use std::io::{self, BufRead, Read};

use liblzma::{
    bufread::XzDecoder,
    stream::{MtStreamBuilder, Stream},
};

/// Above this much memory, liblzma uses fewer threads.
const MAX_THREADING_MEMORY: u64 = 256 << 20;

/// Whether the first block states its sizes, as the threads need, and has 2 MiB or more.
pub fn has_large_blocks(start: &[u8]) -> bool {
    matches!(
        start.get(13..17),
        Some([0xc0..=0xff, 0x80..=0xff, 0x80..=0xff, 0x80..=0xff])
    )
}

/// Wraps liblzma's threaded decoder, which stops after one stream, to read concatenated streams.
pub struct ParallelDecoder<R> {
    decoder: Option<XzDecoder<R>>,
    max_memory: u64,
}

fn stream(max_memory: u64) -> io::Result<Stream> {
    let threads = u32::try_from(rayon::current_num_threads()).unwrap_or(1);
    Ok(MtStreamBuilder::new()
        .threads(threads)
        .memlimit_threading(MAX_THREADING_MEMORY)
        .memlimit_stop(max_memory)
        .decoder()?)
}

impl<R: BufRead> ParallelDecoder<R> {
    pub fn new(input: R, max_memory: u64) -> io::Result<Self> {
        Ok(Self {
            decoder: Some(XzDecoder::new_stream(input, stream(max_memory)?)),
            max_memory,
        })
    }
}

impl<R: BufRead> Read for ParallelDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let len = decoder.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let Some(mut input) = self.decoder.take().map(XzDecoder::into_inner) else {
                break;
            };
            while input.fill_buf()?.first() == Some(&0) {
                input.consume(1);
            }
            if !input.fill_buf()?.is_empty() {
                *self = Self::new(input, self.max_memory)?;
            }
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_streams_are_read_whole_and_a_cut_one_is_an_error() {
        let packed = |text: &[u8]| liblzma::encode_all(text, 0).unwrap();
        let file = [packed(b"one "), vec![0; 4], packed(b"two")].concat();
        let read = |bytes: &[u8]| io::read_to_string(ParallelDecoder::new(bytes, u64::MAX)?);
        assert_eq!(read(&file).unwrap(), "one two");
        assert!(read(&file[..file.len() - 5]).is_err());
    }
}
