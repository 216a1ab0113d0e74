//! The command line.

mod output;
mod trace;

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{
    Args, Parser, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use kcompat_check::{Loader, Setting};

use self::output::{PAGE, PLAIN, SUMMARY, VERDICTS};
pub use self::{
    output::{Format, Output},
    trace::{Probes, Top, Trace, TraceFormat},
};

/// Compare kernel types across versions, architectures and flavours, check probes before they are
/// deployed, and trace counter reads.
#[derive(Debug, Parser)]
#[command(name = "kcompat", version, max_term_width = 100)]
#[command(
    after_help = "Examples:\n  kcompat show rdma_port_counter\n  kcompat check probe.bpf.o -k ubuntu:22.04 -k rocky:9\n  sudo kcompat trace"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Say more on standard error, the eBPF program's own messages included
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show a struct, union, enum, typedef, function or tracepoint across kernels
    #[command(
        after_help = "Examples:\n  kcompat show rdma_port_counter\n  kcompat show 'rdma_hw_*' rdma_counter.port -k 6.1 -k vmlinux.btf"
    )]
    Show(Show),
    /// Say what changed between two kernels, the causes first
    #[command(
        after_help = "Examples:\n  kcompat diff 6.12-amd64-generic 6.18 rdma_port_counter\n  kcompat diff old.deb new.deb --format html -o diff.html"
    )]
    Diff(Diff),

    /// Say whether eBPF programs work on each kernel, without touching this machine's
    #[command(
        after_help = "Examples:\n  kcompat check probe.bpf.o -k bundled\n  kcompat check --lock kcompat.lock -k fleet/\n  kcompat check --builtin -k fleet/ --report json=check.json"
    )]
    Check(Check),

    /// Boot each kernel, and run your own loader or test in it as root
    #[command(
        after_help = "Examples:\n  kcompat run -k fleet/ -- ./loader probe.bpf.o\n  kcompat run -k 'debs/*.deb' --file testdata --module veth -- ./probe.test"
    )]
    Run(Run),

    /// Pin layouts in a file, for `check --lock`
    #[command(
        after_help = "Example:\n  kcompat lock rdma_port_counter perf_event.attr -k 6.12-amd64-generic"
    )]
    Lock(Lock),

    /// List kernels, and the evidence that each has
    #[command(
        after_help = "Examples:\n  kcompat kernels -k 'packages/*.deb'\n  kcompat kernels --available 'ubuntu:24.04/*'"
    )]
    Kernels(Kernels),
    /// Turn kernels into small fixtures that `-k DIR` reads
    #[command(after_help = "Example:\n  sudo kcompat import host --into fleet/")]
    Import(Import),
    /// Hook the counter read paths, and print or record the values
    #[command(
        after_help = "Examples:\n  sudo kcompat trace --duration 1m\n  sudo kcompat trace --probe uverbs -o reads.jsonl -- ./app\n  sudo kcompat trace -o recordings/ --keep 1GiB --metrics 9879"
    )]
    Trace(Trace),
    /// Watch readers, rates, errors and resets live
    #[command(after_help = "Example:\n  sudo kcompat top --probe mad,hwstats")]
    Top(Top),
    /// Summarise recordings: who read and reset which counters, and their values and rates
    #[command(
        after_help = "Examples:\n  kcompat report reads.jsonl\n  kcompat report node*.jsonl.gz --format html -o report.html"
    )]
    Report(Report),

    /// Say whether this host can be traced, what to change if not, and which perf features it has
    #[command(after_help = "Example:\n  sudo kcompat doctor --probe mad")]
    Doctor(Doctor),

    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(kcompat completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },

    /// Write the man pages, for packaging
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

#[derive(Args, Debug)]
pub struct Show {
    /// A name, a glob, or a member path such as rdma_counter.port
    #[arg(value_name = "NAME", required = true)]
    pub names: Vec<String>,
    /// List every change, instead of a summary
    #[arg(long)]
    pub all_changes: bool,
    #[command(flatten)]
    pub sources: Sources,
    #[command(flatten)]
    pub output: Output<PAGE>,
}

#[derive(Args, Debug)]
pub struct Diff {
    /// The old kernel: anything that -k takes, if it is one kernel
    pub old: OsString,

    /// The new kernel
    pub new: OsString,

    /// A name, a glob or a member path [default: the whole kernel]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,

    /// How many members deep to look; 0 is the outer layout [default: all]
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,

    /// List every change, instead of a summary
    #[arg(long)]
    pub all_changes: bool,

    /// Lay these out-of-tree modules over the new kernel, as updates/ does; may repeat
    #[arg(long, value_name = "PATH")]
    pub overlay: Vec<PathBuf>,

    #[command(flatten)]
    pub network: Network,

    #[command(flatten)]
    pub output: Output<PAGE>,
}

#[derive(Args, Debug)]
pub struct Check {
    /// An eBPF object, or a binary, package, image or folder with objects in it; - for standard input
    /// [default: what kcompat.toml lists, else --builtin]
    #[arg(value_name = "OBJECT")]
    pub objects: Vec<PathBuf>,

    /// Check that each kernel has the layouts that this file pins
    #[arg(long, value_name = "FILE")]
    pub lock: Option<PathBuf>,

    /// How many members deep a change to a pinned layout counts [default: all]
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,

    /// Check kcompat's own probes
    #[arg(long)]
    pub builtin: bool,

    /// The library that loads the objects [default: their binary's; else aya for Rust, cilium for bpf2go's names, or libbpf]
    #[arg(long, value_parser = loader())]
    pub loader: Option<Loader>,

    /// The value that the loader gives a read-only global; may repeat
    #[arg(long, value_name = "NAME=VALUE", value_parser = global)]
    pub global: Vec<(String, Setting)>,

    /// Let the findings in this file pass, so that only new ones count
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,

    /// Save today's findings in this file, as the baseline
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,

    /// List every program and finding, instead of a summary
    #[arg(long)]
    pub all: bool,

    /// Also list the result of each CO-RE relocation
    #[arg(long)]
    pub relocations: bool,

    #[command(flatten)]
    pub booting: Booting,

    #[command(flatten)]
    pub config: ConfigChoice,

    #[command(flatten)]
    pub probes: Probes,
    /// Exit with 0, not 3, where evidence is missing
    #[arg(long)]
    pub allow_unknown: bool,
    /// Exit with 1 where there is a warning
    #[arg(long)]
    pub deny_warnings: bool,
    #[command(flatten)]
    pub sources: Sources,
    #[command(flatten)]
    pub output: Output<VERDICTS>,
}

/// Whether and how `check` boots the kernels.
#[derive(Args, Debug)]
pub struct Booting {
    /// Boot every kernel, downloading an image if need be; one that does not boot is an error [default: boot those that can be]
    #[arg(long, overrides_with = "no_boot")]
    pub boot: bool,

    /// Boot nothing, and predict every verdict
    #[arg(long, overrides_with = "boot")]
    pub no_boot: bool,

    #[command(flatten)]
    pub emulation: Emulation,

    /// How long loading or attaching one program may take
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    pub time_limit: Duration,

    /// Also show the verifier's whole log for each program that it refuses
    #[arg(long)]
    pub verifier_log: bool,

    /// Also list each loaded program's verified instructions, and whether it was attached
    #[arg(long)]
    pub stats: bool,
}

#[derive(Args, Debug)]
pub struct Run {
    #[command(flatten)]
    pub sources: Sources,

    /// Download the image of a bundled kernel, or of a fixture that was imported from a name
    #[arg(long)]
    pub boot: bool,

    /// Also copy this file, folder or command into the guests; may repeat
    #[arg(long, value_name = "PATH")]
    pub file: Vec<PathBuf>,

    /// Load these modules first, with those that they depend on
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub module: Vec<String>,

    /// Set a variable for the command, or pass on this one's value; may repeat
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    pub env: Vec<(String, String)>,

    /// How long the command may take in each kernel
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub time_limit: Duration,

    /// Show all of the command's output, also where it passed
    #[arg(long)]
    pub show_output: bool,

    #[command(flatten)]
    pub emulation: Emulation,

    #[command(flatten)]
    pub output: Output<PLAIN>,

    /// The command; its interpreter, its libraries and the files among its arguments go with it
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

#[derive(Args, Debug)]
pub struct Lock {
    /// A name, a glob, or a member path such as rdma_counter.port
    #[arg(value_name = "NAME", required = true)]
    pub names: Vec<String>,

    /// The file to write, or - [default: the config's, else kcompat.lock]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// How many members deep to pin; 0 is the outer layout [default: all]
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,

    /// Replace the file even if it pins other names
    #[arg(long)]
    pub force: bool,

    #[command(flatten)]
    pub config: ConfigChoice,

    #[command(flatten)]
    pub sources: Sources,
}

#[derive(Args, Debug)]
pub struct ConfigChoice {
    /// Read this file, not ./kcompat.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Read no kcompat.toml
    #[arg(long, conflicts_with = "config")]
    pub no_config: bool,
}

#[derive(Args, Debug)]
pub struct Kernels {
    /// Accepted only so that the error can suggest `-k`.
    #[arg(hide = true)]
    pub misplaced: Vec<OsString>,
    /// List what these names select, without downloading a package; with none, list the distributions
    #[arg(long, value_name = "NAME", num_args = 0.., conflicts_with = "overlay")]
    pub available: Option<Vec<String>>,
    #[command(flatten)]
    pub sources: Sources,
    #[command(flatten)]
    pub output: Output<PLAIN>,
}

#[derive(Args, Debug)]
pub struct Import {
    /// Anything that -k takes
    #[arg(value_name = "SOURCE", required_unless_present = "kernels")]
    pub sources: Vec<OsString>,
    #[command(flatten)]
    pub flagged: Sources,
    /// The folder to write a fixture for each kernel to
    #[arg(long, value_name = "DIR")]
    pub into: PathBuf,
    /// Keep only these modules' types; the names that the others define read as unknown
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub modules: Option<Vec<glob::Pattern>>,
    /// Keep only these types, functions and tracepoints, and what they hold; the rest read as unknown
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub names: Option<Vec<glob::Pattern>>,
    /// Also keep the boot image, and the .ko files that --modules names, so that the fixture boots
    #[arg(long)]
    pub image: bool,
    /// Store each kernel as its differences from a base file in DIR, one for each series and flavour
    #[arg(long)]
    pub shared: bool,
    /// Write nothing if a pattern matches nothing
    #[arg(long)]
    pub deny_warnings: bool,

    /// Replace a different fixture that has the same label
    #[arg(long)]
    pub force: bool,
}

#[derive(Args, Debug)]
pub struct Report {
    /// A recording, perhaps compressed, a folder of them, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,

    #[command(flatten)]
    pub output: Output<SUMMARY>,
}

#[derive(Args, Debug)]
pub struct Doctor {
    #[command(flatten)]
    pub probes: Probes,
    #[command(flatten)]
    pub output: Output<PLAIN>,
}

#[derive(Args, Clone, Debug)]
pub struct Sources {
    /// A name such as ubuntu:24.04, a path, a quoted glob, LABEL=SOURCE, host, bundled, part of a bundled label, or a range of those such as '>=5.10 <6.12'; may repeat
    #[arg(short = 'k', long = "kernel", value_name = "SOURCE")]
    pub kernels: Vec<OsString>,
    /// Lay these out-of-tree modules over each kernel, as updates/ does; may repeat
    #[arg(long, value_name = "PATH")]
    pub overlay: Vec<PathBuf>,
    #[command(flatten)]
    pub network: Network,
}

#[derive(Args, Clone, Copy, Debug)]
pub struct Network {
    /// Download nothing, and take named kernels from the cache
    #[arg(long)]
    pub offline: bool,
    /// Read the distributions' indexes anew, even if they are less than six hours old
    #[arg(long, conflicts_with = "offline")]
    pub refresh: bool,
}

#[derive(Args, Debug)]
pub struct Emulation {
    /// Run guests of this machine's architecture with KVM, instead of emulating them
    #[arg(long)]
    pub kvm: bool,
}

fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "write seconds, or a time such as 500ms or 2h".to_owned())
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some(("", _)) => Err("write NAME or NAME=VALUE"),
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => match std::env::var(text) {
            Ok(value) => Ok((text.to_owned(), value)),
            Err(_) => Err("it is not set; write NAME=VALUE"),
        },
    }
}

fn loader() -> impl TypedValueParser<Value = Loader> {
    let names = Loader::ALL.iter().map(|loader| loader.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Loader>())
}

fn global(text: &str) -> Result<(String, Setting), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    let number = match value {
        "true" | "false" => Some(i128::from(value == "true")),
        _ => value
            .strip_prefix("0x")
            .map_or(value.parse(), |digits| i128::from_str_radix(digits, 16))
            .ok(),
    };
    Ok((
        name.to_owned(),
        number.map_or_else(|| Setting::Text(value.to_owned()), Setting::Number),
    ))
}
