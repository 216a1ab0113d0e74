//! Runs the commands in the docs, and compares their output and exit status.
//!
//! `guest/fleet.rs` runs the ones that need root.

use std::fs;

use crate::{
    common::{Sandbox, fixture, manual, recording, root},
    transcript,
};

/// A sandbox with the files that the commands of the page `text` name.
fn sandbox_for(text: &str) -> Sandbox {
    let sandbox = Sandbox::with_programs();
    for name in ["probe.bpf.o", "target/probe.bpf.o"] {
        sandbox.write(name, sandbox.read("probe.o"));
    }
    std::os::unix::fs::symlink(root().join("examples"), sandbox.path("examples")).unwrap();
    // Fixtures stand in for packages and images, since kcompat detects formats by content.
    for (name, series) in [
        ("fleet/old.kcompat.tar.zst", "5.10"),
        ("debs/old.deb", "6.1"),
        ("vmlinuz", "6.1"),
        ("linux-image-6.12.deb", "6.12"),
    ] {
        sandbox.write(name, fs::read(fixture(series)).unwrap());
    }
    if text.contains("updates/") {
        sandbox.unpack("6.1", "stock");
        sandbox.write("updates/ib_umad.btf", sandbox.read("stock/ib_umad.btf"));
    }
    for host in ["node7", "node8"] {
        let lines = recording::sample().replace("\"lab\"", &format!("\"{host}\""));
        sandbox.write(format!("{host}.jsonl"), lines);
    }
    if let Some(config) = manual::blocks(text, "toml").first() {
        sandbox.write("kcompat.toml", config);
    }
    sandbox
}

/// Returns the arguments of a line that runs kcompat without sudo, as the shell would pass them.
fn arguments(line: &str) -> Option<String> {
    let line = line.strip_prefix("kcompat ")?.split(" #").next()?;
    let line = line.replace("$GITHUB_STEP_SUMMARY", "summary.md");
    Some(line.trim().replace(['\'', '"'], ""))
}

#[test]
fn every_command_keeps_its_output_and_exit_status() {
    let mut pages_with_commands = 0;
    for (path, text) in manual::pages() {
        let commands = manual::commands(&text);
        let lines: Vec<_> = commands.iter().filter_map(|line| arguments(line)).collect();
        if lines.is_empty() {
            continue;
        }
        let lines: Vec<_> = lines.iter().map(String::as_str).collect();
        let transcript = transcript::record(&sandbox_for(&text), &lines);
        assert!(!transcript.contains("[exit status 2]"), "{transcript}");
        let page = path.strip_prefix(root()).unwrap().with_extension("");
        let page = page.to_str().unwrap().replace('/', "_").to_lowercase();
        transcript::compare(&format!("manual_{page}"), &transcript);
        pages_with_commands += 1;
    }
    assert!(pages_with_commands >= 7, "{pages_with_commands}");
}

#[test]
fn every_console_block_shows_what_its_command_prints() {
    let mut blocks = 0;
    for (path, text) in manual::pages() {
        for block in manual::blocks(&text, "console") {
            let (prompt, shown) = block.split_once('\n').unwrap();
            let line = arguments(prompt.strip_prefix("$ ").unwrap()).unwrap();
            let printed = transcript::run(&sandbox_for(&text), &line).stdout;
            // A last line of dots stands for the rest.
            match shown.strip_suffix("...\n") {
                Some(start) => assert!(printed.starts_with(start), "{path:?}:\n{printed}"),
                None => assert_eq!(printed, shown, "{path:?}"),
            }
            blocks += 1;
        }
    }
    assert!(blocks >= 2, "{blocks}");
}
