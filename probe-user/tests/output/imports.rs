//! Imports run one way, and each of the big crates has one importer.

use std::fs;

use crate::common::root;

const OWNERS: [(&str, &str); 3] = [("btf_rs", "btf"), ("aya", "trace"), ("clap", "bin")];

/// Each file's top module, and its code without comments.
fn sources() -> Vec<(String, String)> {
    let folder = root().join("probe-user/src").canonicalize().unwrap();
    let files = glob::glob(&format!(
        "{}/**/*.rs",
        glob::Pattern::escape(&folder.to_string_lossy())
    ))
    .unwrap()
    .flatten();
    let read = |path: std::path::PathBuf| {
        let top = path
            .strip_prefix(&folder)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_string_lossy()
            .replace(".rs", "");
        (
            top,
            fs::read_to_string(path)
                .unwrap()
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect(),
        )
    };
    files.map(read).collect()
}

/// The first name of each path that follows `crate::`.
fn imported(code: &str) -> Vec<&str> {
    let name = |text: &'_ str| {
        text.len()
            - text
                .trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_')
                .len()
    };
    let mut found = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (mut starts, mut depth) = (vec![0], 0);
        for (at, letter) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            if depth == 0 {
                break;
            }
            starts.extend((depth == 1 && matches!(letter, '{' | ',')).then_some(at + 1));
        }
        found.extend(
            starts
                .into_iter()
                .map(|start| rest[start..].trim_start())
                .map(|text| &text[..name(text)])
                .filter(|name| !name.is_empty()),
        );
    }
    found
}

#[test]
fn a_module_imports_only_those_before_it() {
    assert_eq!(
        imported("use crate::{a::{b, c}, d}; crate::e::f()"),
        ["a", "d", "e"]
    );
    let lib = fs::read_to_string(root().join("probe-user/src/lib.rs")).unwrap();
    let order: Vec<_> = lib
        .lines()
        .filter_map(|line| {
            line.trim_start_matches("pub ")
                .strip_prefix("mod ")?
                .strip_suffix(';')
        })
        .collect();
    let place = |name: &str| {
        order
            .iter()
            .position(|module| *module == name)
            .unwrap_or_else(|| panic!("no module {name}"))
    };
    for (module, code) in sources()
        .iter()
        .filter(|(module, _)| !["bin", "lib"].contains(&module.as_str()))
    {
        for other in imported(code) {
            assert!(place(other) <= place(module), "{module} imports {other}");
        }
        assert!(
            !["println!", "process::exit", "io::stdout", "io::stderr"]
                .iter()
                .any(|word| code.contains(word)),
            "{module} prints or exits"
        );
    }
}

#[test]
fn each_big_crate_has_one_importer() {
    for (name, owner) in OWNERS {
        let mut users: Vec<_> = sources()
            .into_iter()
            .filter(|(_, code)| code.contains(&format!("{name}::")))
            .map(|(module, _)| module)
            .collect();
        users.dedup();
        assert_eq!(users, [owner], "{name}");
    }
}
