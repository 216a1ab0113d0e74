//! Tests `top` in a real terminal.

use crate::lab::{self, GuestRun};

pub fn run(test: &str) {
    let guest = GuestRun::of_script("top", &lab::guest(test));
    guest
        .run("piped")
        .assert_status(2)
        .assert_stderr_has("top needs a terminal");

    let assert_row = |screen: &str, cells: &[&str]| {
        let text = guest.text(&format!("{screen}.txt"));
        let has_cells = |line: &str| cells.iter().all(|cell| line.contains(cell));
        assert!(text.lines().any(has_cells), "no row has {cells:?}:\n{text}");
    };
    assert_row("empty", &["lab: 0 reads, 0 resets", "tracing hwstats, mad"]);
    assert_row("full", &["lab: 4 reads, 1 reset, 1 failed, 0 lost"]);
    assert_row("full", &["[2Jat", " 3 ", "mad/sysfs", "kctest0/1"]);
    assert_row(
        "full",
        &[
            "kctest0/1",
            "PortRcvPkts",
            "/s",
            guest.text("value.txt").trim(),
        ],
    );
    assert_row(
        "full",
        &["cat", "hwstats/sysfs", "kctest0/1", "1 EIO", "small"],
    );
    for screen in ["full", "zoomed"] {
        assert_row(
            screen,
            &["kctest1/2", "perfquery", "PortXmitWait", "-R 2002 2"],
        );
    }
    for title in ["Readers", "Rates", "Errors", "Resets"] {
        assert_row("small", &[title]);
    }

    // The shell's screen and the terminal's modes are back.
    assert_eq!(guest.text("ended.txt").trim(), "before\nstatus 0\nafter");
    let modes = guest.text("modes.txt");
    let (before, after) = modes.trim().split_once('\n').unwrap();
    assert_eq!(before, after);
}
