//! Selecting kernels by version range.

use crate::common::{Sandbox, programs::list};

fn labels(sandbox: &Sandbox, source: &str) -> Vec<String> {
    let document = sandbox
        .run(["show", "list_head", "--format", "json", "-k", source])
        .assert_status(0)
        .json();
    let labels = list(&document["kernels"]).iter();
    labels
        .map(|kernel| kernel["label"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_range_or_list_selects_the_same_kernels_as_its_members() {
    let sandbox = Sandbox::new();
    for (source, members) in [
        (">=5.10", &["bundled"][..]),
        (">=5.4 <6", &["5.10"]),
        (">5.10,<=6.1", &["6.1"]),
        ("<6.1.0-51", &["5.10", "6.1"]),
        ("=6.1", &["6.1"]),
        (">=6.1 <6.13 arm64", &["6.12-arm64"]),
        ("v6.1", &["6.1"]),
        ("6.1.y", &["6.1"]),
        ("6.12.0", &["6.12"]),
        ("6.1,6.12", &["6.1", "6.12"]),
        ("5.10, v6.1", &["5.10", "6.1"]),
    ] {
        let expected: Vec<_> = members
            .iter()
            .flat_map(|member| labels(&sandbox, member))
            .collect();
        assert!(!expected.is_empty());
        assert_eq!(labels(&sandbox, source), expected, "{source}");
    }
    assert_eq!(labels(&sandbox, "old=<=5.10"), ["old"]);
    assert_eq!(labels(&sandbox, "a=5.10,b=6.1"), ["a", "b"]);
}

#[test]
fn a_range_that_is_empty_or_ambiguous_is_an_error() {
    let sandbox = Sandbox::new();
    for (source, cause) in [
        (">=99", "no bundled kernel matches"),
        ("=>5.10", "=> is no comparison"),
        ("5.10,>=6.12", "5.10 has no sign"),
        ("5.10..6.1", "Write a range as"),
        ("5.10-6.1", "Write a range as"),
        ("6.1,6.99", "6.99: no such file"),
        ("6.12.50", "no bundled kernel matches"),
    ] {
        sandbox
            .run(["kernels", "-k", source])
            .assert_status(2)
            .assert_stderr_has(cause);
    }
}
