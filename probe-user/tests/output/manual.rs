//! The docs: their links resolve, and their lists match the code. `snapshots/manual.rs` runs their commands.

use std::{env, fs};

use kcompat_report::Code;

use crate::common::{Sandbox, manual, root};

#[test]
fn every_link_points_to_an_existing_file_and_heading() {
    let mut links = 0;
    for (page, text) in manual::pages() {
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace('`', "")
                    .replace(' ', "-")
            };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading()),
                "{}: {link}",
                page.display()
            );
            links += 1;
        }
    }
    assert!(links > 0);
}

#[test]
fn the_list_of_findings_is_current() {
    let path = root().join("docs/findings.md");
    let text = fs::read_to_string(&path).unwrap();
    let (head, _) = text.split_once("|---|---|---|\n").unwrap();
    let rows: String = Code::ALL
        .iter()
        .map(|code| {
            format!(
                "| `{}` | {} | {} |\n",
                code.name(),
                code.meaning(),
                code.fix()
            )
        })
        .collect();
    let current = format!("{head}|---|---|---|\n{rows}");
    if env::var_os("KCOMPAT_BLESS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == current,
        "run the tests with KCOMPAT_BLESS=1"
    );
}

#[test]
fn every_help_has_an_example() {
    let sandbox = Sandbox::new();
    let help = sandbox
        .kcompat("--help")
        .assert_status(0)
        .assert_stdout_has("Examples:")
        .stdout;
    let listed = help
        .lines()
        .skip_while(|&line| line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.len() >= 9, "{commands:?}");
    for command in commands {
        let help = sandbox.kcompat(&format!("{command} --help")).stdout;
        assert!(
            help.split_once("Example")
                .is_some_and(|(_, rest)| rest.contains(&format!("kcompat {command}"))),
            "{help}"
        );
    }
}
