//! Which kernels `check` boots, and what it says of those that it cannot.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use kcompat_check::boot::{Guests, Runner, Settings};
use kcompat_kernel::{Cache, ContentId, Evidence, Kernel, Unbootable};
use kcompat_vm::{Arch, Guest};

use crate::{
    args, console,
    guest::{Bootable, CannotBoot},
    progress::Progress,
};

#[derive(Clone, Copy, Eq, PartialEq)]
enum Mode {
    Never,
    WherePossible,
    Always,
}

/// The user's choices about booting.
pub struct Booter<'a> {
    mode: Mode,
    emulation: &'a args::Emulation,
    settings: Settings,
}

/// Why a kernel's verdicts are predicted, where the user should know.
pub enum Notice {
    /// `--boot` was given.
    Error(anyhow::Error),
    Warning(String),
    /// The same text for many kernels, so it is shown once.
    Hint(String),
}

impl<'a> Booter<'a> {
    /// The flags override `configured`, the config's `boot`.
    pub fn new(args: &'a args::Booting, configured: Option<bool>) -> Self {
        let flag = (args.boot || args.no_boot).then_some(args.boot);
        Self {
            mode: match flag.or(configured) {
                Some(true) => Mode::Always,
                Some(false) => Mode::Never,
                None => Mode::WherePossible,
            },
            emulation: &args.emulation,
            settings: Settings {
                time_limit: args.time_limit,
                keeps_whole_logs: args.verifier_log,
                cache: Cache::from_env(),
            },
        }
    }

    /// Whether every kernel has to be booted.
    pub fn is_required(&self) -> bool {
        self.mode == Mode::Always
    }

    /// Calls `work` with a runner for `kernel`, or with none if the kernel is not to be booted.
    pub fn with_runner<T>(
        &self,
        kernel: &Kernel,
        progress: &Progress,
        work: impl FnOnce(Option<&mut Runner<'_>>) -> T,
    ) -> (T, Option<Notice>) {
        if self.mode == Mode::Never {
            return (work(None), None);
        }
        let bootable = match Bootable::new(kernel, self.emulation) {
            Ok(bootable) => bootable,
            Err(reason) => return (work(None), self.cannot_boot(kernel, &reason)),
        };
        let guests = KernelGuests {
            kernel,
            bootable,
            kvm: self.emulation.kvm,
            progress,
        };
        let mut runner = Runner::new(&guests, &self.settings);
        let result = work(Some(&mut runner));
        let label = kernel.label();
        let notice = runner.into_failure().map(|error| match self.mode {
            Mode::Always => Notice::Error(error.context(label.to_owned())),
            _ => Notice::Warning(format!("{label} is predicted: {error:#}")),
        });
        (result, notice)
    }

    fn cannot_boot(&self, kernel: &Kernel, reason: &CannotBoot) -> Option<Notice> {
        let label = kernel.label();
        Some(match reason {
            _ if self.mode == Mode::Always => {
                Notice::Error(anyhow!("{label} cannot be booted: {reason}"))
            }
            CannotBoot::NoQemu(_) => Notice::Hint(format!(
                "the kernel itself could give the verdicts, but {reason}"
            )),
            // Most kernels come without an image, and the results show their basis.
            CannotBoot::Host
            | CannotBoot::Kernel(
                Unbootable::NoImage
                | Unbootable::NotFetched(_)
                | Unbootable::Architecture(_)
                | Unbootable::Elf,
            ) => return None,
            CannotBoot::Kernel(_) => Notice::Hint(format!("{label} is predicted: {reason}")),
        })
    }
}

/// Shows the warnings and the distinct hints, and returns the errors.
pub fn report(notices: impl IntoIterator<Item = Notice>) -> Vec<anyhow::Error> {
    let (mut errors, mut hints) = (Vec::new(), BTreeSet::new());
    for notice in notices {
        match notice {
            Notice::Error(error) => errors.push(error),
            Notice::Warning(text) => console::warning(&text),
            Notice::Hint(text) => drop(hints.insert(text)),
        }
    }
    hints.iter().for_each(|hint| console::note(hint));
    errors
}

struct KernelGuests<'a> {
    kernel: &'a Kernel,
    bootable: Bootable<'a>,
    kvm: bool,
    progress: &'a Progress,
}

impl Guests for KernelGuests<'_> {
    fn arch(&self) -> Arch {
        self.bootable.arch()
    }

    fn id(&self) -> String {
        let (boot, files) = (self.bootable.files(), self.kernel.files());
        // libbpf reads the config, and the BTF of a kernel that has none built in.
        let config = files
            .evidence
            .get(&Evidence::Config)
            .and_then(|file| file.load().ok());
        let config = ContentId::of(config.as_deref().unwrap_or_default());
        let btf = self.kernel.id();
        format!(
            "{} {} {config} {btf} {}",
            boot.image_id(),
            boot.modules_id(),
            self.kvm
        )
    }

    fn start(&self, key: &[u8], prepare: &dyn Fn(&mut Guest) -> Result<()>) -> Result<Guest> {
        self.bootable.start(key, prepare)
    }

    fn load_module(&self, guest: &mut Guest, name: &str) -> Result<()> {
        self.bootable.load_modules(guest, &[name])
    }

    fn announce(&self, object: &str) {
        let message = format!("loading {object} on {}", self.kernel.label());
        log::info!("{message}");
        self.progress.bar().set_message(message);
    }
}
