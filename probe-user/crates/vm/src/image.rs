//! Checks a kernel image's header, since QEMU would jump into any file that it is given.

use crate::error::ImageError;
use crate::qemu::Arch;

/// The value of an ELF header's `e_machine` for x86-64.
const EM_X86_64: &[u8] = &[62, 0];

/// Fails unless `image` is a whole kernel for `arch`.
pub(crate) fn check(arch: Arch, image: &[u8]) -> Result<(), ImageError> {
    match arch {
        Arch::Amd64 => check_amd64(image),
        Arch::Arm64 => check_arm64(image),
    }
}

/// Returns as much of an amd64 image as QEMU must get to accept it, for a guest that will not boot
/// from it: the setup code of a bzImage, which has at most 256 sectors, and a little more.
#[cfg(target_os = "linux")]
pub(crate) fn enough_for_qemu(image: &[u8]) -> &[u8] {
    match image.starts_with(b"\x7fELF") {
        true => image,
        false => &image[..image.len().min(512 * 512)],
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
        assert!(check(Arch::Amd64, &image).is_ok());
        for size in 0..image.len() {
            assert!(check(Arch::Amd64, &image[..size]).is_err(), "{size}");
        }
        assert_eq!(
            check(Arch::Arm64, &image),
            Err(ImageError::Unrecognized(Arch::Arm64))
        );
    }
}
