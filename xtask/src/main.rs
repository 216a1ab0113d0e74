//! `cargo xtask`: the project's development commands.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xtask::lab::Guest;
use xtask::{
    accuracy, bench, demo, dist, ebpf, fixtures, fuzz, guest_programs, lint, mirrors, rules, test,
    vm, workspace,
};

/// The exit status of `vm` when the lab fails rather than the command. `env` uses the same.
const LAB_FAILED: u8 = 125;

/// kcompat's development commands. Each sets up what it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show a struct across kernels, check the probe, and trace reads in a guest
    Demo,
    /// Run every test, the guests' included
    Test {
        /// Also run the slow tests and the wider set of guests
        #[arg(long)]
        full: bool,
    },
    /// Run rustfmt, shellcheck, clippy and rustdoc, and allow no warning
    Lint,
    /// Build the objects in probe-ebpf/objects and probe-user/tests/programs
    BuildEbpf {
        /// Write nothing, and fail if they are stale
        #[arg(long)]
        check: bool,
    },
    /// Build the programs in probe-user/guest, which kcompat embeds
    BuildGuest {
        /// Write nothing, and fail if they are stale
        #[arg(long)]
        check: bool,
    },
    /// Build tarballs, .debs, RPMs and an OCI image for amd64 and arm64, in target/dist
    Dist,
    /// Benchmark kcompat against pahole, bpftool, dpkg and bpftrace
    Bench(bench::Options),
    /// Hold predictions against booted kernels, on the kernel's BPF selftests
    Accuracy(accuracy::Options),
    /// Make fixtures/ from Debian's kernel packages
    Fixtures,
    /// Resolve every name of a kernel against the distributions' real servers
    CheckMirrors {
        /// Only these distributions
        #[arg(value_name = "DISTRO")]
        distros: Vec<String>,
        /// Also download and read the default kernel of each one's releases
        #[arg(long)]
        download: bool,
    },
    /// Derive the tables of the kernel's rules from Linux's source
    Rules {
        /// The series to derive, from Debian's source package or from FOLDER; all by default
        #[arg(value_name = "SERIES[=FOLDER]")]
        sources: Vec<rules::Source>,
    },
    /// Fuzz kcompat's parsers
    Fuzz(fuzz::Options),
    /// Run a command as root in a QEMU guest with a stock Debian kernel
    Vm(vm::Options),
    /// Print the path of the kernel folder that is saved from a guest
    KernelFolder {
        /// The kernel series, such as 6.1, 6.12 or newest
        series: String,
    },
}

fn main() -> ExitCode {
    let task = Task::parse();
    let failure = match task {
        Task::Vm(_) => ExitCode::from(LAB_FAILED),
        _ => ExitCode::FAILURE,
    };
    run(task).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        for cause in error.chain().skip(1) {
            eprintln!("cause: {cause}");
        }
        failure
    })
}

fn run(task: Task) -> Result<ExitCode> {
    match task {
        Task::Demo => demo::run(&mut io::stdout())?,
        Task::Test { full } => test::run(full)?,
        Task::Lint => lint::run()?,
        Task::BuildEbpf { check: false } => ebpf::build()?,
        Task::BuildEbpf { check: true } => ebpf::check()?,
        Task::BuildGuest { check: false } => guest_programs::build()?,
        Task::BuildGuest { check: true } => guest_programs::check()?,
        Task::Dist => {
            for package in dist::pack(&dist::binaries()?, &workspace::dist_folder()?)? {
                writeln!(io::stdout(), "{}", package.display())?;
            }
        }
        Task::Bench(options) => bench::run(options, &mut io::stdout())?,
        Task::Accuracy(options) => accuracy::run(options, &mut io::stdout())?,
        Task::Fixtures => fixtures::make()?,
        Task::CheckMirrors { distros, download } => mirrors::check(&distros, download)?,
        Task::Rules { sources } => rules::write(sources)?,
        Task::Fuzz(options) => fuzz::run(&options)?,
        Task::Vm(options) => return Ok(u8::try_from(vm::run(options)?)?.into()),
        Task::KernelFolder { series } => {
            let folder = Guest::new(&series)?.kernel_folder()?;
            writeln!(io::stdout(), "{}", folder.display())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
