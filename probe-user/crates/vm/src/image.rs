//! Checks a kernel image's header, and unwraps the formats that some versions of QEMU cannot load.

use std::borrow::Cow;
use std::io::Read;

use crate::error::ImageError;
use crate::qemu::Arch;

const MAX_UNCOMPRESSED_SIZE: u64 = 1 << 30;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// The value of an ELF header's `e_machine` for x86-64.
const EM_X86_64: &[u8] = &[62, 0];

/// Returns what to pass to QEMU's `-kernel`, which would jump into any file that it is given.
pub(crate) fn unwrap(arch: Arch, image: &[u8]) -> Result<Cow<'_, [u8]>, ImageError> {
    match arch {
        Arch::Amd64 => check_amd64(image).map(|()| image.into()),
        Arch::Arm64 => {
            let mut image = Cow::from(image);
            if image.starts_with(GZIP_MAGIC) {
                image = decompress(flate2::read::GzDecoder::new(&*image))?.into();
            }
            if image.starts_with(b"MZ") && has(&image, 4, b"zimg") {
                image = unwrap_zboot(&image)?.into();
            }
            check_arm64(&image).map(|()| image)
        }
    }
}

/// The header is described in the kernel's `Documentation/arch/x86/boot.rst`.
fn check_amd64(image: &[u8]) -> Result<(), ImageError> {
    if image.starts_with(b"\x7fELF") && has(image, 18, EM_X86_64) {
        return Ok(());
    }
    let is_64_bit = image
        .get(0x236)
        .is_some_and(|xloadflags| xloadflags & 1 != 0);
    if !has(image, 0x202, b"HdrS") || !is_64_bit {
        return Err(ImageError::Unrecognized(Arch::Amd64));
    }
    let setup_size = (usize::from(image[0x1f1]) + 1) * 512;
    let payload_end = setup_size + number::<4>(image, 0x248)? + number::<4>(image, 0x24c)?;
    slice(image, 0, payload_end).map(drop)
}

/// The header is described in the kernel's `Documentation/arch/arm64/booting.rst`.
fn check_arm64(image: &[u8]) -> Result<(), ImageError> {
    let is_big_endian = image.get(24).is_some_and(|flags| flags & 1 != 0);
    if !has(image, 56, b"ARM\x64") || is_big_endian {
        return Err(ImageError::Unrecognized(Arch::Arm64));
    }
    // Only the EFI stub's PE section table says how long the file is.
    let pe = number::<4>(image, 60)?;
    if image.starts_with(b"MZ") && has(image, pe, b"PE\0\0") {
        let table = pe + 24 + number::<2>(image, pe + 20)?;
        for section in (0..number::<2>(image, pe + 6)?).map(|index| table + 40 * index) {
            let size = number::<4>(image, section + 16)?;
            slice(image, number::<4>(image, section + 20)?, size)?;
        }
    }
    Ok(())
}

/// The header is in the kernel's `drivers/firmware/efi/libstub/zboot-header.S`.
fn unwrap_zboot(image: &[u8]) -> Result<Vec<u8>, ImageError> {
    let payload = slice(image, number::<4>(image, 8)?, number::<4>(image, 12)?)?;
    let compression = String::from_utf8_lossy(slice(image, 24, 32)?);
    match compression.split('\0').next().unwrap_or_default() {
        "gzip" => decompress(flate2::read::GzDecoder::new(payload)),
        "zstd" | "zstd22" => {
            let decoder = zstd::Decoder::with_buffer(payload).map_err(|_| ImageError::Corrupt)?;
            decompress(decoder.single_frame())
        }
        other => Err(ImageError::Compression(other.escape_debug().to_string())),
    }
}

fn decompress(decoder: impl Read) -> Result<Vec<u8>, ImageError> {
    let mut bytes = Vec::new();
    match decoder.take(MAX_UNCOMPRESSED_SIZE).read_to_end(&mut bytes) {
        Ok(size) if (size as u64) < MAX_UNCOMPRESSED_SIZE => Ok(bytes),
        _ => Err(ImageError::Corrupt),
    }
}

fn has(image: &[u8], offset: usize, magic: &[u8]) -> bool {
    slice(image, offset, magic.len()) == Ok(magic)
}

fn slice(image: &[u8], offset: usize, size: usize) -> Result<&[u8], ImageError> {
    (image.get(offset..).and_then(|rest| rest.get(..size))).ok_or(ImageError::Truncated)
}

/// Reads a little-endian number of `SIZE` bytes.
fn number<const SIZE: usize>(image: &[u8], offset: usize) -> Result<usize, ImageError> {
    let bytes = slice(image, offset, SIZE)?.iter().rev();
    Ok(bytes.fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(size: usize, patches: &[(usize, &[u8])]) -> Vec<u8> {
        let mut image = vec![0; size];
        for (offset, bytes) in patches {
            image[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        image
    }

    fn arm64_image() -> Vec<u8> {
        patched(4096, &[(56, b"ARM\x64")])
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        decompress(flate2::read::GzEncoder::new(bytes, <_>::default())).unwrap()
    }

    fn zboot(compression: &str, payload: &[u8]) -> Vec<u8> {
        let size = (payload.len() as u32).to_le_bytes();
        let header: [(_, &[u8]); 3] = [
            (0, b"MZ\0\0zimg\x40"),
            (12, &size),
            (24, compression.as_bytes()),
        ];
        [&patched(64, &header), payload, b"the EFI stub"].concat()
    }

    #[test]
    fn every_wrapping_of_an_arm64_image_gives_the_image() {
        let image = arm64_image();
        let zstd = zstd::encode_all(&image[..], 1).unwrap();
        for wrapped in [
            image.clone(),
            gzip(&image),
            zboot("gzip", &gzip(&image)),
            zboot("zstd22", &zstd),
        ] {
            assert_eq!(unwrap(Arch::Arm64, &wrapped).unwrap(), image);
        }
    }

    #[test]
    fn a_bad_wrapping_is_named() {
        let error = |image: &[u8]| unwrap(Arch::Arm64, image).unwrap_err();
        let gzipped = gzip(&arm64_image());
        assert_eq!(error(&gzipped[..30]), ImageError::Corrupt);
        assert_eq!(error(&zboot("gzip", &gzipped)[..70]), ImageError::Truncated);
        assert_eq!(
            error(&zboot("lzo", b"")),
            ImageError::Compression("lzo".into())
        );
        assert_eq!(error(&gzip(b"text")), ImageError::Unrecognized(Arch::Arm64));
    }

    #[test]
    fn a_bzimage_must_hold_its_whole_payload() {
        let image = patched(
            2048,
            &[
                (0x1f1, &[1]),
                (0x202, b"HdrS"),
                (0x236, &[1]),
                (0x24c, &[0, 4]),
            ],
        );
        assert!(unwrap(Arch::Amd64, &image).is_ok());
        for size in 0..image.len() {
            assert!(unwrap(Arch::Amd64, &image[..size]).is_err(), "{size}");
        }
        assert_eq!(
            unwrap(Arch::Arm64, &image),
            Err(ImageError::Unrecognized(Arch::Arm64))
        );
    }
}
