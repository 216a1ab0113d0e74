//! Compressed streams.

use std::io::{self, BufRead, Read};

use liblzma::stream::{CONCATENATED, Stream};

use super::xz;

/// The most memory that an xz or lzma stream may ask for. `xz -9` needs 65 MiB.
const LZMA_MEMORY: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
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

    /// As [`Self::detect`], for the formats that are not met by chance in a megabyte of code.
    pub fn detect_among_code(start: &[u8]) -> Option<Self> {
        match (Self::detect(start)?, start) {
            (Self::Gzip, [_, _, 8, ..]) | (Self::Zstd, [0x28, ..]) | (Self::Xz | Self::Lz4, _) => {}
            (Self::Lzma, _) if start.get(5..13) == Some(&[0xff; 8]) => {}
            (Self::Bzip2, _) if start.get(4..10) == Some(b"1AY&SY") => {}
            _ => return None,
        }
        Self::detect(start)
    }

    /// Decodes one stream, and leaves alone whatever follows it.
    pub fn first_stream(self, input: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Self::Xz => {
                let stream = Stream::new_stream_decoder(LZMA_MEMORY, 0)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
            Self::Lz4 | Self::Lzma => Box::new(self.decoder(input)?),
        })
    }

    pub fn decoder<'a>(self, mut input: impl BufRead + 'a) -> io::Result<impl Read + 'a> {
        let lzma = |input, stream| Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream));
        let is_large = self == Self::Xz && xz::has_large_blocks(input.fill_buf()?);
        let inner: Box<dyn Read + 'a> = match self {
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
            Self::Lzma => lzma(input, Stream::new_lzma_decoder(LZMA_MEMORY)?),
            Self::Xz if is_large => Box::new(xz::Threaded::new(input, LZMA_MEMORY)?),
            Self::Xz => lzma(
                input,
                Stream::new_stream_decoder(LZMA_MEMORY, CONCATENATED)?,
            ),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        };
        Ok(Explained {
            inner,
            compression: self,
        })
    }
}

/// Turns a decoder's terse errors into ones that say what to do.
struct Explained<R> {
    inner: R,
    compression: Compression,
}

impl<R: Read> Read for Explained<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map_err(|error| {
            let explained = error.get_ref().is_some_and(|inner| inner.is::<Damaged>());
            if explained || error.raw_os_error().is_some() {
                return error;
            }
            let name = format!("{:?}", self.compression).to_lowercase();
            io::Error::new(error.kind(), Damaged(format!(
                "the {name} data is cut short or damaged ({error}); fetch or copy the file again"
            )))
        })
    }
}

#[derive(Debug)]
struct Damaged(String);

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Damaged {}
