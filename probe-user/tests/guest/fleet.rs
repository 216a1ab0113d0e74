//! Tests a trace with Prometheus, and the documented commands that need root.

use serde_json::json;

use crate::{
    common::{manual, programs::list},
    lab::{self, GuestRun},
};

pub fn run(test: &str) {
    let guest = GuestRun::of_script("fleet", &lab::guest(test));
    guest.run("lint").assert_status(0);
    let only_series = |name: &str| {
        let answer = guest.json(&format!("{name}.json"));
        let [series] = list(&answer["data"]["result"]) else {
            panic!("{name}: {answer}")
        };
        (
            series["metric"].clone(),
            series["value"][1].as_str().unwrap().to_owned(),
        )
    };
    assert_eq!(only_series("reads").1, "3");
    assert_eq!(only_series("value").1, guest.text("cat.txt").trim());
    let (reset, count) = only_series("resets");
    assert_eq!(
        json!([reset["comm"], reset["counter"], reset["device"], count]),
        json!(["perfquery", "PortXmitWait", "kctest1", "1"])
    );
    assert_eq!(only_series("alerts").0["alertname"], "KcompatCounterReset");
}

pub fn documented_commands(test: &str) {
    let all = manual::pages()
        .into_iter()
        .flat_map(|(_, text)| manual::commands(&text));
    let mut lines: Vec<_> = all
        .filter_map(|line| {
            Some(
                line.strip_prefix("sudo kcompat ")?
                    .split(" #")
                    .next()?
                    .to_owned(),
            )
        })
        .collect();
    // `top` needs a terminal, and has a test of its own.
    lines.retain(|line| !line.starts_with("top"));
    assert!(lines.len() > 5);
    // A command that runs until Ctrl-C gets SIGINT once it is tracing.
    let run = |line: &String| {
        format!(
            "cd $(mktemp -d -p /run); kcompat {line} >out 2>err & until grep -qs ^tracing err || ! kill -0 $! 2>/dev/null; do sleep 1; done
             sleep 5; kill -INT $! 2>/dev/null; wait $! || {{ cat err >&2; exit 1; }}\n"
        )
    };
    let script = format!(
        "export KCOMPAT_CACHE=/run/cache\n{}",
        lines.iter().map(run).collect::<String>()
    );
    let outcome = lab::guest(test)
        .run(&script)
        .unwrap_or_else(|error| panic!("{error:#}"));
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
}
