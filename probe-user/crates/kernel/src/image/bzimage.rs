//! x86 boot images. The fields are those of `Documentation/arch/x86/boot.rst` in the kernel.

use std::io::Read as _;

use anyhow::{Context as _, Result, ensure};

use super::elf;
use crate::{
    archive::{Compression, Limit},
    artifact::ExtractedFile,
};

const SETUP_SECTORS: usize = 0x1f1;
const MAGIC: usize = 0x202;
const PROTOCOL: usize = 0x206;
const PAYLOAD_OFFSET: usize = 0x248;
const PAYLOAD_LENGTH: usize = 0x24c;

pub fn has_magic(start: &[u8]) -> bool {
    start.get(MAGIC..MAGIC + 4) == Some(b"HdrS")
}

pub fn extract(image: &[u8], name: &str) -> Result<ExtractedFile> {
    // memtest86+, iPXE and GRUB boot as Linux does. The payload's fields came with protocol 2.08.
    let is_old = matches!(image.get(PROTOCOL..PROTOCOL + 2), Some([0..8, 2]));
    if is_old || image.get(PAYLOAD_LENGTH..PAYLOAD_LENGTH + 4) == Some(&[0; 4]) {
        return Ok(ExtractedFile::unrelated(
            "it is a boot image with no kernel inside",
        ));
    }
    let (payload, size) =
        payload(image).context("the boot image is cut short; fetch or copy it again")?;
    let compression = Compression::detect(payload).context(
        "the boot image's compression is none of gzip, xz, zstd, lz4, bzip2 and lzma; \
         unpack it with the kernel's scripts/extract-vmlinux",
    )?;
    // The size follows the stream, except that gzip's own trailer serves as it.
    let trailer = if compression == Compression::Gzip {
        0
    } else {
        4
    };
    let stream = &payload[..payload.len() - trailer];
    let mut decoder = compression.decoder(stream)?.take(u64::from(size) + 1);
    let vmlinux = Limit::FILE.read(&mut decoder, Some(size.into()))?;
    ensure!(
        vmlinux.len() as u64 == u64::from(size),
        "the boot image is damaged: its kernel is not of the size that it states"
    );
    elf::extract(&vmlinux, name)
}

/// Returns the compressed kernel, and its uncompressed size.
fn payload(image: &[u8]) -> Option<(&[u8], u32)> {
    let field = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let sectors = match *image.get(SETUP_SECTORS)? {
        0 => 4,
        sectors => usize::from(sectors),
    };
    let code = image.get((sectors + 1) * 512..)?;
    let payload = code
        .get(field(PAYLOAD_OFFSET)?..)?
        .get(..field(PAYLOAD_LENGTH)?)?;
    Some((payload, u32::from_le_bytes(*payload.last_chunk()?)))
}
