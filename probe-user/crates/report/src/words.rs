//! Counts and lists in English.

/// `1 byte`, `2 bytes`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most` of `items`, and how many more there are.
pub fn join_limited(items: &[String], most: usize, separator: &str) -> String {
    match items.split_at_checked(most) {
        Some((first, rest)) if rest.len() > 1 => format!(
            "{}{separator}and {} more",
            first.join(separator),
            rest.len()
        ),
        _ => items.join(separator),
    }
}
