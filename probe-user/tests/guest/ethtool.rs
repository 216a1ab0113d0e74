//! Compares ethtool records with the output of the test reader and `ethtool -S`.

use serde_json::{Value, json};

use crate::{
    common::programs::{list, list_or_empty},
    lab::{GuestRun, Recording, assert_calls_match, call_results, fields},
};

pub fn assert_recorded(guest: &GuestRun, recording: &Recording) {
    let calls = guest.calls("ethtool");
    assert_eq!(call_results(&calls), "3 8500 EOPNOTSUPP ENODEV");
    let by_reader = recording.events_by("ethtool", "-reader");
    assert_calls_match(&calls, &by_reader);

    let events = recording.events_by("ethtool", "ethtool");
    let (by_ioctl, by_netlink) = events.split_at(3);
    assert_printed(&guest.text("ethtool-ioctl.txt"), by_ioctl);
    let netns: u64 = guest
        .text("netns.txt")
        .trim_matches(|character: char| !character.is_ascii_digit())
        .parse()
        .unwrap();
    assert_eq!(
        fields(by_ioctl, "via device netns"),
        json!([
            ["ioctl", "kcnet0", null],
            ["ioctl", "kcnet1", null],
            ["ioctl", "kcnet0", netns]
        ])
    );
    // The test reader never asked for the names, so kcompat did.
    for (unnamed, named) in by_reader.iter().zip(&by_ioctl[..2]) {
        let names = |event: &Value| fields(list(&event["counters"]), "name");
        assert_eq!(names(unnamed), names(named));
    }

    // The standard statistics came with Linux 5.13.
    if recording.start()["release"]
        .as_str()
        .unwrap()
        .starts_with("5.10.")
    {
        assert!(guest.run("groups").status != 0 && by_netlink.is_empty());
    } else {
        assert_groups(guest, by_netlink);
    }
}

fn assert_groups(guest: &GuestRun, events: &[Value]) {
    let [groups, dump @ .., failed] = events else {
        panic!("{events:?}");
    };
    assert!(events.iter().all(|event| event["via"] == "netlink"));
    assert_printed(
        &guest.run("groups").assert_status(0).stdout,
        std::slice::from_ref(groups),
    );
    assert_eq!(list(&groups["counters"]).len(), 1 + 22 + 3 + 4 + 2 * 3);

    let printed = guest.run("dump").assert_status(0).stdout;
    assert_printed(&printed, dump);
    let headings = printed
        .lines()
        .filter_map(|line| line.strip_prefix("Standard stats for "));
    let interfaces: Value = headings
        .map(|name| json!([name.trim_end_matches(':')]))
        .collect();
    assert_eq!(fields(dump, "device"), interfaces);

    guest
        .run("failed-groups")
        .assert_stderr_has("Input/output error");
    assert_eq!(
        fields([groups, failed], "device error"),
        json!([["kcnet0", null], ["kcnet1", "EIO"]])
    );
}

/// Asserts that `events` have the names and values in ethtool's `output`.
#[track_caller]
fn assert_printed(output: &str, events: &[Value]) {
    let stats = output
        .lines()
        .filter_map(|line| line.trim().split_once(": "));
    let mut printed: Vec<_> = stats
        .map(|(name, value)| (name, value.parse().ok()))
        .collect();
    let counters = events
        .iter()
        .flat_map(|event| list_or_empty(&event["counters"]));
    let mut recorded: Vec<_> = counters
        .map(|counter| (counter["name"].as_str().unwrap(), counter["value"].as_u64()))
        .collect();
    // ethtool prints a group's histograms last, and the kernel sends them first.
    printed.sort_unstable();
    recorded.sort_unstable();
    assert!(!printed.is_empty());
    assert_eq!(recorded.len(), printed.len());
    for (recorded, printed) in recorded.iter().zip(&printed) {
        assert_eq!(recorded, printed);
    }
}
