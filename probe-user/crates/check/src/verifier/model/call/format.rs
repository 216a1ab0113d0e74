//! Constant strings, and the format of `bpf_snprintf`: `check_reg_const_str` and
//! `bpf_bprintf_prepare`.

use super::argument::Argument;
use crate::{
    diagnostic::{ArgumentRefusal, Expected},
    verifier::model::{
        stop::{Step, require},
        value::{MapId, Ty},
        verifier::Verifier,
    },
};

/// `MAX_BPRINTF_VARARGS`.
const MAX_ARGUMENTS: i64 = 12;

impl<'a> Verifier<'a> {
    /// Returns the string that the argument points to, without its final zero.
    pub fn constant_string(&mut self, argument: &Argument) -> Step<&'a [u8]> {
        let value = &argument.value;
        require(!matches!(value.ty, Ty::MapValue(MapId::Kconfig(_))), || {
            self.unmodelled_call()
        })?;
        let string = || {
            let Ty::MapValue(MapId::Data(section)) = value.ty else {
                return None;
            };
            let data =
                Some(&self.object.data[section as usize]).filter(|data| data.is_read_only)?;
            let rest = data
                .bytes
                .get(usize::try_from(value.fixed_offset()?).ok()?..)?;
            Some(&rest[..rest.iter().position(|&byte| byte == 0)?])
        };
        string().ok_or_else(|| self.mismatch(argument, Expected::ConstantString))
    }

    pub fn check_format(&mut self) -> Step {
        let (format, size) = (self.argument(3)?, self.argument(5)?);
        let bytes = size.value.bounds.bits.ones.cast_signed();
        let conversions = count_conversions(self.constant_string(&format)?);
        let fits = bytes % 8 == 0
            && conversions.is_some_and(|count| count <= (bytes / 8).min(MAX_ARGUMENTS));
        require(fits, || self.refuse(&format, ArgumentRefusal::BadFormat))
    }
}

/// Returns `None` if the kernel refuses the format.
fn count_conversions(mut format: &[u8]) -> Option<i64> {
    let mut count = 0;
    let is_text =
        |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace() || *byte >= 0x80;
    while let Some((first, rest)) = format.split_first() {
        format = rest;
        if *first != b'%' {
            is_text(first).then_some(())?;
            continue;
        }
        if let [b'%', rest @ ..] = format {
            format = rest;
            continue;
        }
        let flags = format
            .iter()
            .take_while(|byte| b"+- ".contains(byte) || byte.is_ascii_digit())
            .count();
        let ends = |rest: &[u8]| {
            rest.first()
                .is_none_or(|next| !next.is_ascii_alphanumeric())
        };
        format = match &format[flags..] {
            [b'p', b'k' | b'u', b's', rest @ ..]
            | [b'p', b'i' | b'I', b'4' | b'6', rest @ ..]
            | [b'p', b'K' | b'x' | b's' | b'S' | b'B', rest @ ..]
            | [b'c', rest @ ..] => rest,
            [b'p' | b's', rest @ ..] if ends(rest) => rest,
            [b'l', b'l', kind, rest @ ..] | [b'l', kind, rest @ ..] | [kind, rest @ ..]
                if b"iduxX".contains(kind) =>
            {
                rest
            }
            _ => return None,
        };
        count += 1;
    }
    Some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_conversions_count() {
        assert_eq!(count_conversions(b"%d%% %-5llx %pI4 %s\n"), Some(4));
        assert_eq!(count_conversions(b"%f"), None);
        assert_eq!(count_conversions(b"%sx"), None);
        assert_eq!(count_conversions(b"100%"), None);
    }
}
