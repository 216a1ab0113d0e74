//! Whether a kprobe's offset is at the start of an instruction. See `arch_prepare_kprobe`.

use kcompat_kernel::Arch;

use crate::{diagnostic::MissingEvidence, kernel::KernelFacts};

/// The length of the call of `__fentry__`, with which a traceable function begins on x86.
const FENTRY_CALL: u64 = 5;
/// The length of `endbr64`, which may come before that call under `CONFIG_X86_KERNEL_IBT`.
const ENDBR: u64 = 4;

/// Parses a number as C's `%li` does.
pub fn parse(text: &str) -> Option<u64> {
    let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None if text.starts_with('0') => (text, 8),
        None => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}

pub fn is_at_instruction(facts: &KernelFacts<'_>, offset: u64) -> Result<bool, MissingEvidence> {
    if offset == 0 {
        return Ok(true);
    }
    match facts.kernel.identity().arch.ok_or(MissingEvidence::Arch)? {
        Arch::Arm64 | Arch::Ppc64el => Ok(offset.is_multiple_of(4)),
        Arch::Armhf | Arch::Riscv64 | Arch::S390x if !offset.is_multiple_of(2) => Ok(false),
        Arch::Amd64 => {
            let config = facts.kernel.config().ok_or(MissingEvidence::Config)?;
            let has_call = config.is_enabled("HAVE_FENTRY") && config.is_enabled("DYNAMIC_FTRACE");
            match (offset, config.is_enabled("X86_KERNEL_IBT")) {
                (..ENDBR, _) | (ENDBR, false) if has_call => Ok(false),
                (FENTRY_CALL, false) if has_call => Ok(true),
                _ => Err(MissingEvidence::MachineCode),
            }
        }
        _ => Err(MissingEvidence::MachineCode),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_decimal_octal_or_hexadecimal() {
        let parsed = ["0", "10", "010", "0x10", "x"].map(parse);
        assert_eq!(parsed, [Some(0), Some(10), Some(8), Some(16), None]);
    }
}
