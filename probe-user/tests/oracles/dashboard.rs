//! Runs each query of the Grafana dashboard in a real Prometheus, which scrapes kcompat's metrics.

use std::{
    io::{BufRead as _, BufReader, Write as _},
    net::{SocketAddr, TcpListener},
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use kcompat_report::{Attachment, HookKind};
use kcompat_trace::{
    live::metrics::Metrics,
    recording::{Counter, Lost, Process, Read, Record, Skip, Start},
};
use serde_json::{Value, json};

use crate::common::{Run, Sandbox, packaging, programs::list};

const RESET_SECOND: u64 = 1_700_000_000;

fn call() -> Read<'static> {
    let process = Process::in_cgroup("/system.slice/slurmstepd.scope/job_42/step_0");
    Read {
        probe: "mad".into(),
        via: Some("umad".into()),
        time_ns: Some(RESET_SECOND * 1_000_000_000),
        duration_ns: Some(3_000),
        comm: Some("perfquery".into()),
        device: Some("mlx5_0".into()),
        port: Some(1),
        process: Some(Arc::new(process)),
        ..Read::default()
    }
}

/// Returns the metrics of a host with one untraced read path, one reset and a full disk.
fn host() -> Metrics {
    let mut metrics = Metrics::new().unwrap();
    let hook = Attachment {
        probe: "mad",
        kind: HookKind::Kprobe,
        target: String::new(),
        module: None,
    };
    metrics.add(&Record::Start(Start {
        hooks: vec![hook],
        skipped: vec![Skip::new("uverbs", 0, Vec::new(), true)],
        ..Start::default()
    }));
    metrics.add(&Record::Reset(Read {
        cleared: Some(vec!["PortXmitWait".into()]),
        ..call()
    }));
    metrics.set_recording_failed(true);
    metrics
}

/// Serves that host. Before each scrape it has a read of a saturated counter, an error and a loss.
fn serve() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let mut metrics = host();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            let counters = vec![Counter {
                saturated: true,
                ..Counter::new("LinkDownedCounter", 255)
            }];
            let (error, unavailable) = (Some("EIO".into()), vec!["VL15Dropped".into()]);
            metrics.add(&Record::Read(Read { counters, ..call() }));
            metrics.add(&Record::Read(Read {
                error,
                unavailable,
                ..call()
            }));
            metrics.add(&Record::Lost(Lost {
                probe: "mad".into(),
                time_ns: None,
                count: 1,
                cause: Some("ring-full".into()),
            }));
            let _ = write!(
                stream,
                "HTTP/1.0 200 OK\r\n\r\n{}",
                metrics.exposition().render().unwrap()
            );
        }
    });
    address
}

struct Prometheus(Child, SocketAddr);

impl Prometheus {
    fn start(sandbox: &Sandbox, target: SocketAddr) -> Self {
        let config = json!({
            "global": {"scrape_interval": "250ms"},
            "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": [target], "labels": {"instance": "node7"}}]}],
        });
        sandbox.write("prometheus.yml", config.to_string());
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command
            .arg(format!("--web.listen-address={address}"))
            .stderr(Stdio::null());
        Self(
            command.current_dir(sandbox.path("")).spawn().unwrap(),
            address,
        )
    }

    fn query(&self, expression: &str) -> Run {
        let server = format!("http://{}", self.1);
        Run::of(Command::new("promtool").args([
            "query",
            "--format=json",
            "instant",
            &server,
            expression,
        ]))
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn each_panel_shows_what_happened_and_only_for_the_chosen_hosts() {
    let (sandbox, begun) = (Sandbox::new(), Instant::now());
    let prometheus = Prometheus::start(&sandbox, serve());
    while !prometheus
        .query("count_over_time(up[1h]) > 8")
        .stdout
        .contains("node7")
    {
        assert!(
            begun.elapsed() < Duration::from_secs(120),
            "Prometheus does not scrape"
        );
        thread::sleep(Duration::from_millis(500));
    }

    let (one, some) = (1.0..=1.0, 1e-3..=1e4);
    let reset_ms = (RESET_SECOND * 1000) as f64;
    let (unit, place) = (
        "slurmstepd.scope",
        json!({"instance": "node7", "device": "mlx5_0"}),
    );
    let at_place = |mut labels: Value| {
        labels
            .as_object_mut()
            .unwrap()
            .extend(place.as_object().unwrap().clone());
        labels
    };
    let path = json!({"probe": "mad", "via": "umad"});
    let expected = [
        ("Hosts traced", json!({}), one.clone()),
        ("Paths not traced", json!({}), one.clone()),
        ("Calls lost", json!({}), 7.0..=1e3),
        ("Recordings failing", json!({}), one.clone()),
        (
            "Resets",
            at_place(json!({"port": "1", "comm": "perfquery", "unit": unit, "job_id": "42"})),
            reset_ms..=reset_ms,
        ),
        (
            "Saturated counters",
            at_place(json!({"port": "1", "counter": "LinkDownedCounter"})),
            one.clone(),
        ),
        (
            "Not traced",
            json!({"instance": "node7", "probe": "uverbs"}),
            one,
        ),
        (
            "Reads by reader",
            json!({"comm": "perfquery", "unit": unit, "job_id": "42"}),
            some.clone(),
        ),
        ("Reads by path", path.clone(), some.clone()),
        (
            "Errors",
            at_place(json!({"counter": "VL15Dropped", "comm": "perfquery", "error": "EIO"})),
            some,
        ),
        ("Read duration, 99th percentile", path, 3e-6..=4e-6),
    ];
    let dashboard: Value = serde_json::from_str(&packaging::text("dashboard.json")).unwrap();
    let panels = list(&dashboard["panels"]);
    assert_eq!(panels.len(), expected.len());
    for (panel, (title, labels, range)) in panels.iter().zip(expected) {
        let [target] = list(&panel["targets"]) else {
            panic!("{title} needs one query")
        };
        assert_eq!(panel["title"], title);
        // Grafana fills these variables in.
        let expression = target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m")
            .replace("$__range", "6h");
        let on = |hosts| {
            prometheus
                .query(&expression.replace("$instance", hosts))
                .assert_status(0)
                .json()
        };
        let answer = on("(node7|node8)");
        let [series] = list(&answer) else {
            panic!("{title}: {answer}")
        };
        let value: f64 = series["value"][1].as_str().unwrap().parse().unwrap();
        assert!(
            series["metric"] == labels && range.contains(&value),
            "{title}: {series}"
        );
        assert_eq!(on("node8"), json!([]), "{title}");
    }

    let hosts = dashboard["templating"]["list"][1]["query"]
        .as_str()
        .unwrap();
    let metric = hosts
        .strip_prefix("label_values(")
        .unwrap()
        .strip_suffix(", instance)")
        .unwrap();
    prometheus
        .query(metric)
        .assert_stdout_has(r#""instance":"node7""#);
}
