//! The docs: their commands run, their links lead somewhere, and their lists are the code's.

use std::{env, fs, path::PathBuf, process::Command};

use kcompat_report::Code;

use crate::common::{KCOMPAT, Run, Sandbox, fixture, manual, root};

/// The files that the docs' commands name.
fn furnished() -> Sandbox {
    let sandbox = Sandbox::with_programs();
    let newer = xtask::debian::kernel("6.12").unwrap().files.remove(0);
    for name in ["probe.bpf.o", "target/probe.bpf.o"] {
        sandbox.write(name, sandbox.read("probe.o"));
    }
    sandbox.write(
        "fleet/old.kcompat.tar.zst",
        fs::read(fixture("5.10")).unwrap(),
    );
    sandbox.write(
        "vmlinuz",
        fs::read(sandbox.unpack("6.1", ".6.1").join("vmlinux")).unwrap(),
    );
    sandbox.write("debs/old.deb", fs::read(fixture("6.1")).unwrap());
    sandbox.write(
        "updates/ib_umad.btf",
        fs::read(sandbox.path(".6.1/ib_umad.btf")).unwrap(),
    );
    std::os::unix::fs::symlink(newer, sandbox.path("linux-image-6.12.deb")).unwrap();
    for name in ["node7.jsonl", "node8.jsonl"] {
        sandbox.write(
            name,
            crate::report::sample().replace("\"lab\"", &format!("\"{name}\"")),
        );
    }
    sandbox
}

#[test]
fn each_command_that_needs_no_privileges_gives_an_answer() {
    let (sandbox, mut count) = (furnished(), 0);
    let path = format!(
        "{}:{}",
        PathBuf::from(KCOMPAT).parent().unwrap().display(),
        env::var("PATH").unwrap()
    );
    for (page, text) in manual::pages() {
        let _ = fs::remove_file(sandbox.path("kcompat.toml"));
        for config in manual::blocks(&text, "toml").iter().take(1) {
            sandbox.write("kcompat.toml", config);
        }
        for line in manual::commands(&text)
            .iter()
            .filter(|line| line.starts_with("kcompat "))
        {
            let mut shell = Command::new("bash");
            shell
                .args(["-c", line])
                .current_dir(sandbox.path(""))
                .env("PATH", &path)
                .env("KCOMPAT_CACHE", sandbox.cache());
            let run = Run::of(shell.env("GITHUB_STEP_SUMMARY", "summary.md"));
            assert!(
                matches!(run.status, 0 | 1),
                "{}: {line}: {run:?}",
                page.display()
            );
            count += 1;
        }
    }
    assert!(count > 15, "{count}");
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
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
        }
    }
}

#[test]
fn the_list_of_findings_is_current() {
    let path = root().join("docs/findings.md");
    let text = fs::read_to_string(&path).unwrap();
    let (head, _) = text.split_once("|---|---|\n").unwrap();
    let rows: String = Code::ALL
        .iter()
        .map(|code| format!("| `{}` | {} |\n", code.name(), code.meaning()))
        .collect();
    let current = format!("{head}|---|---|\n{rows}");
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
        .exits(0)
        .prints("Examples:")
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
