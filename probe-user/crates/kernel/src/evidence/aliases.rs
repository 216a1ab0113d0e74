//! Finds the functions that share an address with one that ftrace lists. The kernel decides by
//! address whether a function is traceable, and lists only the first name at each.

use kcompat_releases::OwnRules;

/// Returns the `alias` lines of `bpf_rules` for vmlinux's `functions`, which are in the order of
/// their addresses.
pub fn lines(functions: &[(u64, &str)], is_listed: impl Fn(&str) -> bool) -> String {
    let groups = functions.chunk_by(|left, right| left.0 == right.0);
    let groups = groups.filter(|group| group.len() > 1);
    let mut lines = String::new();
    for group in groups {
        let names = || group.iter().map(|&(_, name)| name);
        let Some(listed) = names().find(|name| is_listed(name)) else {
            continue;
        };
        for name in names().filter(|name| !is_listed(name)) {
            lines.extend([OwnRules::ALIAS, name, " ", listed, "\n"]);
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_shares_the_address_of_a_listed_function() {
        let functions = [(1, "a"), (8, "b"), (8, "listed"), (9, "c"), (9, "d")];
        assert_eq!(
            lines(&functions, |name| name == "listed"),
            "alias.b listed\n"
        );
    }
}
