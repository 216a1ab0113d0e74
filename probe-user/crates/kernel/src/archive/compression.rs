//! Recognises and decodes compressed streams.

use std::io::{self, BufRead, BufReader, Read};

use liblzma::{
    bufread::XzDecoder,
    stream::{CONCATENATED, Stream},
};

use super::{peek::peek, xz};

/// The most memory that an xz or lzma stream may ask for. `xz -9` needs 65 MiB.
const MAX_LZMA_MEMORY: u64 = 1 << 30;

/// Returns a reader of `input`, decompressed if it starts with the magic number of bzip2, gzip,
/// lz4, lzma, xz or zstd. The errors of the decoder keep their [`io::ErrorKind`].
pub fn decompress<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (start, input) = peek(input)?;
    Ok(match Compression::detect(&start) {
        Some(compression) => Box::new(compression.decoder(BufReader::new(input))?),
        None => Box::new(input),
    })
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Compression {
    Bzip2,
    Gzip,
    Lz4,
    Lzma,
    Xz,
    Zstd,
}

impl Compression {
    pub fn detect(start: &[u8]) -> Option<Self> {
        Some(match start {
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0x1f, 0x8b, ..] => Self::Gzip,
            // The second is the legacy frame, which the kernel's own build writes.
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Self::Lz4,
            [0x5d, 0, 0, ..] => Self::Lzma,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            // The second is a skippable frame, which pzstd puts first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => return None,
        })
    }

    /// Like [`Self::detect`], but checks enough of the header that a megabyte of machine code is
    /// unlikely to match by chance.
    pub fn detect_strictly(start: &[u8]) -> Option<Self> {
        Self::detect(start).filter(|compression| match compression {
            Self::Bzip2 => start.get(4..10) == Some(b"1AY&SY"),
            Self::Gzip => start.get(2) == Some(&8),
            Self::Lzma => start.get(5..13) == Some(&[0xff; 8]),
            Self::Zstd => start[0] == 0x28,
            Self::Lz4 | Self::Xz => true,
        })
    }

    /// Returns a decoder of the first stream in `input`, which ignores the bytes after it.
    pub fn first_stream(self, input: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Self::Xz => {
                let stream = Stream::new_stream_decoder(MAX_LZMA_MEMORY, 0)?;
                Box::new(XzDecoder::new_stream(input, stream))
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
            Self::Lz4 | Self::Lzma => Box::new(self.decoder(input)?),
        })
    }

    /// Returns a decoder of all the concatenated streams in `input`.
    pub fn decoder<'a>(self, mut input: impl BufRead + 'a) -> io::Result<impl Read + 'a> {
        let lzma = |input, stream| Box::new(XzDecoder::new_stream(input, stream));
        let is_parallel = self == Self::Xz && xz::has_large_blocks(input.fill_buf()?);
        let inner: Box<dyn Read + 'a> = match self {
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
            Self::Lzma => lzma(input, Stream::new_lzma_decoder(MAX_LZMA_MEMORY)?),
            Self::Xz if is_parallel => Box::new(xz::ParallelDecoder::new(input, MAX_LZMA_MEMORY)?),
            Self::Xz => lzma(
                input,
                Stream::new_stream_decoder(MAX_LZMA_MEMORY, CONCATENATED)?,
            ),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        };
        Ok(Decoder {
            inner,
            compression: self,
        })
    }
}

/// Wraps a library's decoder, and adds advice to its terse errors.
struct Decoder<'a> {
    inner: Box<dyn Read + 'a>,
    compression: Compression,
}

impl Read for Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map_err(|cause| {
            let is_from_outer_layer = cause.get_ref().is_some_and(|inner| inner.is::<Damaged>());
            if is_from_outer_layer || cause.raw_os_error().is_some() {
                return cause;
            }
            let compression = self.compression;
            io::Error::new(cause.kind(), Damaged { compression, cause })
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the {compression} data is cut short or damaged ({cause}); fetch or copy the file again")]
struct Damaged {
    compression: Compression,
    cause: io::Error,
}
