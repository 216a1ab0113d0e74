//! The flags of `trace` and `top`, and the choice of read paths.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use bytesize::ByteSize;
use clap::{
    Args, ValueEnum,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
};
use kcompat_trace::{
    Options, ReadPath, Selection,
    recording::{Filter, Kind},
    runtime::{DEFAULT_RING_KIB, Settings},
};

use super::duration;

/// Less than this would not hold a few files with their `start` records.
const MIN_KEEP: ByteSize = ByteSize::kib(32);

#[derive(Args, Debug)]
pub struct Trace {
    #[command(flatten)]
    pub scope: Scope,
    /// Record only these kinds of call; the metrics still count all
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = PossibleValuesParser::new(Kind::names()))]
    pub only: Vec<String>,
    /// Stop after this long: seconds, or a time such as 500ms or 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// Stop after this many reads
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// Fail if any read was lost, a read path was not traced, or a filter can have matched nothing
    #[arg(long)]
    pub fail_on_loss: bool,
    /// Serve Prometheus metrics on this port of loopback, or on an address such as 0.0.0.0:9879
    #[arg(long, value_name = "ADDRESS")]
    pub metrics: Option<String>,
    /// Also serve the values of every user's perf events, to anyone who can reach the metrics
    #[arg(long, requires = "metrics")]
    pub metrics_perf_values: bool,
    /// Print a line on standard error for each reset
    #[arg(long, overrides_with = "log_resets")]
    pub log_resets: bool,

    /// What to print [default: text, or nothing with -o or --metrics]
    #[arg(long)]
    pub format: Option<TraceFormat>,
    /// Write a recording in JSON Lines or, into a folder, rotating and compressed ones
    #[arg(short, long, value_name = "FILE|FOLDER/", overrides_with = "output")]
    pub output: Option<PathBuf>,
    /// Keep the folder's recordings under this size, by deleting the oldest [default: 512MiB]
    #[arg(long, value_name = "SIZE", requires = "output", value_parser = size)]
    pub keep: Option<u64>,
    /// Add to the recording if it exists, even with --force
    #[arg(long, requires = "output", overrides_with = "append")]
    pub append: bool,
    /// Overwrite the recording if it exists
    #[arg(long, requires = "output")]
    pub force: bool,
    /// Run this once every hook is attached, and trace until it ends
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

#[derive(Args, Debug)]
pub struct Top {
    #[command(flatten)]
    pub scope: Scope,
}

/// The calls to trace.
#[derive(Args, Debug)]
pub struct Scope {
    #[command(flatten)]
    probes: Probes,
    /// Trace only these processes, by their pids in the initial namespace
    #[arg(long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Trace only threads of this name; may repeat
    #[arg(long, value_name = "NAME")]
    comm: Vec<String>,
    /// Trace only these RDMA devices and network interfaces
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    device: Vec<String>,
    /// The size of each probe's ring buffer, in KiB
    #[arg(long, value_name = "KIB", default_value_t = DEFAULT_RING_KIB, value_parser = clap::value_parser!(u32).range(4..=1 << 20))]
    ring_kib: u32,
}

impl Scope {
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only Linux can trace")
    )]
    pub fn settings(&self) -> Settings {
        Settings {
            selection: self.probes.selection(),
            filter: Filter {
                pids: self.pid.clone(),
                comms: self.comm.clone(),
                devices: self.device.clone(),
                probes: self
                    .probes
                    .probe
                    .iter()
                    .map(|path| path.name().to_owned())
                    .collect(),
                only: Vec::new(),
            },
            ring_bytes: self.ring_kib << 10,
            count: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum TraceFormat {
    /// A live table
    Text,
    /// The lines of a recording
    Jsonl,
}

#[derive(Args, Debug)]
pub struct Probes {
    /// The read paths; each that is named must work [default: all; with RDMA modules, all must work]
    #[arg(long, value_delimiter = ',', value_parser = probe())]
    probe: Vec<ReadPath>,
    /// Do not use fexit; this adds overhead to every system call
    #[arg(long)]
    no_fexit: bool,
    /// Do not use kprobes; only the perf read path works without them
    #[arg(long)]
    no_kprobes: bool,
    /// With CONFIG_PREEMPT, omit the hook on every system call; calls may then be lost, and are counted
    #[arg(long)]
    no_rescue: bool,
}

impl Probes {
    /// Whether any of these flags was given.
    pub fn are_named(&self) -> bool {
        !self.probe.is_empty() || self.no_fexit || self.no_kprobes || self.no_rescue
    }

    pub fn selection(&self) -> Selection {
        Selection {
            named: self.probe.clone(),
            options: Options {
                no_fexit: self.no_fexit,
                no_kprobes: self.no_kprobes,
                no_rescue: self.no_rescue,
            },
        }
    }
}

fn probe() -> impl TypedValueParser<Value = ReadPath> {
    let paths = ReadPath::ALL.iter();
    PossibleValuesParser::new(paths.map(|path| PossibleValue::new(path.name()).help(path.help())))
        .try_map(|name| ReadPath::named(&name).ok_or("no such probe"))
}

fn size(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size >= MIN_KEEP => Ok(size.as_u64()),
        _ => Err(format!(
            "write a size of at least {MIN_KEEP}, such as 500MB or 2GiB"
        )),
    }
}
