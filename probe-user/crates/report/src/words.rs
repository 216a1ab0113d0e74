//! Counts, lists and labels in English.

/// Returns `number` with `noun` in the singular or plural: `1 byte`, `2 bytes`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Joins the first `limit` of `items`, and ends with `and N more` if two or more are left over.
pub fn join_limited(items: &[String], limit: usize) -> String {
    match items.split_at_checked(limit) {
        Some((first, rest)) if rest.len() > 1 => {
            format!("{}, and {} more", first.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}

/// Returns the label of the layout or column at `index`: A to Z, then AA.
pub fn letter(index: usize) -> String {
    let last = char::from(b'A' + (index % 26) as u8);
    (index / 26).checked_sub(1).map(letter).unwrap_or_default() + &last.to_string()
}
