//! Validates the metrics and the alert rules with promtool. `guest/fleet.rs` runs a real
//! Prometheus.

use std::{
    fs::{self, File},
    process::Command,
    time::{Duration, Instant},
};

use kcompat_trace::{
    live::metrics::Metrics,
    recording::{Counter, Read, Record},
};

use crate::common::{Run, Sandbox, metrics::Scrape, packaging, root};

fn promtool(sandbox: &Sandbox, words: &[&str], input: &str) {
    let input = File::open(sandbox.write("input", input)).unwrap();
    Run::of(
        Command::new("promtool")
            .args(words)
            .stdin(input)
            .current_dir(sandbox.path("")),
    )
    .assert_status(0);
}

fn call(name: &str) -> Read<'static> {
    Read {
        probe: "mad".into(),
        time_ns: Some(5_000_000_000),
        comm: Some(name.to_owned().into()),
        device: Some(name.to_owned().into()),
        error: Some(name.to_owned().into()),
        duration_ns: Some(3000),
        counters: vec![Counter {
            saturated: true,
            ..Counter::new(name.to_owned(), 255)
        }],
        cleared: Some(vec!["PortXmitWait".into()]),
        ..Read::default()
    }
}

#[test]
fn label_values_are_escaped_and_every_metric_is_documented() {
    let mut metrics = Metrics::new().unwrap();
    let call = call("\"} 1\nkcompat_forged{a=\"\\");
    metrics.add(&Record::Read(call.clone()));
    metrics.add(&Record::Reset(call));
    let text = metrics.exposition().render().unwrap();
    promtool(&Sandbox::new(), &["check", "metrics"], &text);
    assert!(!text.contains("\nkcompat_forged"));
    let documented = fs::read_to_string(root().join("docs/fleet.md")).unwrap();
    let names: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    assert!(!names.is_empty());
    assert_eq!(names.len(), documented.matches("| `kcompat_").count());
    assert!(
        names
            .iter()
            .all(|name| documented.contains(&format!("| `{name}`"))),
        "{names:?}"
    );
}

#[test]
fn the_number_of_series_is_bounded_and_every_read_is_still_counted() {
    let mut metrics = Metrics::new().unwrap();
    let mut after = |range: std::ops::Range<u32>| {
        for index in range {
            metrics.add(&Record::Read(call(&index.to_string())));
            metrics.add(&Record::Reset(call(&index.to_string())));
        }
        metrics.exposition().render().unwrap()
    };
    let (half, all) = (after(0..5_000), after(5_000..10_000));
    assert_eq!(half.lines().count(), all.lines().count());
    let reads = all
        .lines()
        .filter(|line| line.starts_with("kcompat_reads_total"));
    assert_eq!(
        reads
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap())
            .sum::<u32>(),
        10_000
    );
    assert!(!all.contains("kcompat_series_overflows_total 0"));
}

#[test]
fn series_expire_and_make_room_for_others() {
    let (mut metrics, begun) = (Metrics::new().unwrap(), Instant::now());
    let devices: Vec<_> = (0..5_000).map(|index| index.to_string()).collect();
    for device in &devices {
        metrics.add(&Record::Read(call(device)));
    }
    metrics.add(&Record::Reset(call("0")));
    let mut series_after = |minutes: u64, read: Option<&str>| {
        metrics.expire(begun + Duration::from_secs(60 * minutes), &devices);
        if let Some(device) = read {
            metrics.add(&Record::Read(call(device)));
        }
        let scrape = Scrape(metrics.exposition().render().unwrap());
        ["reads_total", "saturated", "resets_total"]
            .map(|name| scrape.values(&format!("kcompat_{name}"), "").len())
    };
    assert_eq!(series_after(59, None), [1_001, 4_000, 1]);
    // The overflow's own series stays.
    assert_eq!(series_after(61, Some("4999")), [2, 1, 1]);
    assert_eq!(series_after(25 * 60, None), [1, 0, 0]);
}

#[test]
fn each_alert_fires_and_resolves() {
    let sandbox = Sandbox::new();
    sandbox.write("alerts.yml", packaging::text("alerts.yml"));
    let cases = r#"
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'kcompat_last_reset_timestamp_seconds{instance="node7",counter="PortXmitWait",device="mlx5_0",port="1",comm="perfquery",uid="7",job_id="42"}'
        values: _ _ 100x30
      - {series: 'kcompat_saturated{counter="LinkDownedCounter"}', values: 0 0 1x5 0x30}
      - {series: 'kcompat_lost_total{probe="mad"}', values: 0 0 4x30}
      - {series: 'kcompat_untraced{probe="mad"}', values: 0 0 1x5 0x30}
      - {series: kcompat_filter_unmatched, values: 0 0 1x5 0x30}
      - {series: kcompat_recording_failed, values: 0 0 1x5 0x30}
      - {series: 'kcompat_series_overflows_total{job="any",instance="node7"}', values: 0 0 stale _x5 0x30}
      - {series: 'up{job="any",instance="node7"}', values: 1 1 0x5 1x30}
      - {series: 'up{job="other",instance="node7"}', values: 0x30}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 1m, exp_samples: []}
      - expr: 'count(count by (alertname) (ALERTS{alertstate="firing"}))'
        eval_time: 5m
        exp_samples: [{labels: '{}', value: RULES}]
      - {expr: count(ALERTS), eval_time: 25m, exp_samples: []}
    alert_rule_test:
      - alertname: KcompatCounterReset
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: node7, counter: PortXmitWait, device: mlx5_0, port: 1, comm: perfquery, uid: 7, job_id: 42}
            exp_annotations: {summary: "PortXmitWait of mlx5_0 port 1 was reset on node7 by perfquery, uid 7, job 42"}
"#;
    let rules = packaging::text("alerts.yml").matches("- alert:").count();
    promtool(
        &sandbox,
        &["test", "rules", "input"],
        &cases.replace("RULES", &rules.to_string()),
    );
}
