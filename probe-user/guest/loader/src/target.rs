//! Parses attach targets.

/// Splits a kprobe's target, `FUNCTION` or `FUNCTION+OFFSET`.
pub fn function_and_offset(target: &str) -> (&str, usize) {
    let split = target.split_once('+').and_then(|(function, offset)| {
        let offset = match offset.strip_prefix("0x") {
            Some(digits) => usize::from_str_radix(digits, 16),
            None => offset.parse(),
        };
        Some((function, offset.ok()?))
    });
    split.unwrap_or((target, 0))
}

/// Splits a tracepoint's target, `CATEGORY/NAME`.
pub fn category_and_name(target: &str) -> (&str, &str) {
    target.split_once('/').unwrap_or(("", target))
}
