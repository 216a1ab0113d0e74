//! From a kernel to a running guest, for `check` and `run`.

use std::{env, io::ErrorKind};

use anyhow::{Context as _, Result, anyhow};
use kcompat_kernel::{BootFiles, BtfOrigin, Cache, Evidence, Kernel, Module, Unbootable};
use kcompat_vm::{Accelerator, Arch, BootError, Guest, Machine, Qemu};

use crate::args::Emulation;

/// Why a kernel's guest cannot even be tried.
#[derive(Debug, thiserror::Error)]
pub enum CannotBoot {
    #[error(transparent)]
    Kernel(#[from] Unbootable),
    #[error("booting a kernel needs a Linux host")]
    Host,
    #[error("{} is not on PATH; install QEMU, as with `apt install {}`", .0.qemu_program(), qemu_package(*.0))]
    NoQemu(Arch),
}

/// Returns the package of Debian and Ubuntu that has the emulator.
fn qemu_package(arch: Arch) -> &'static str {
    match arch {
        Arch::Amd64 => "qemu-system-x86",
        Arch::Arm64 => "qemu-system-arm",
    }
}

/// A kernel that has an image, with an emulator for it.
pub struct Bootable<'a> {
    kernel: &'a Kernel,
    files: BootFiles<'a>,
    qemu: Qemu,
    accelerator: Accelerator,
}

impl<'a> Bootable<'a> {
    /// Unpacks and starts nothing.
    pub fn new(kernel: &'a Kernel, emulation: &Emulation) -> Result<Self, CannotBoot> {
        let files = kernel.boot_files()?;
        if !kcompat_vm::IS_SUPPORTED {
            return Err(CannotBoot::Host);
        }
        let arch = match files.arch() {
            kcompat_kernel::Arch::Arm64 => Arch::Arm64,
            _ => Arch::Amd64,
        };
        let is_native = kcompat_kernel::Arch::parse(env::consts::ARCH) == Some(files.arch());
        Ok(Self {
            kernel,
            files,
            qemu: Qemu::find(arch).ok_or(CannotBoot::NoQemu(arch))?,
            accelerator: if emulation.kvm && is_native {
                Accelerator::Kvm
            } else {
                Accelerator::Tcg
            },
        })
    }

    pub fn arch(&self) -> Arch {
        self.qemu.arch()
    }

    pub fn files(&self) -> &BootFiles<'a> {
        &self.files
    }

    /// Restores the kernel's saved guest from the cache, or else boots one and saves it.
    ///
    /// The work of `prepare` is saved with the guest, so `key` must change whenever that work does.
    pub fn start(
        &self,
        key: &[u8],
        prepare: impl FnOnce(&mut Guest) -> Result<()>,
    ) -> Result<Guest> {
        let mut machine = Machine::new(self.qemu.clone(), self.files.image()?.to_vec());
        machine.accelerator = self.accelerator;
        let boot_folder = self.boot_folder()?;
        let mut whole_key = key.to_vec();
        for (prefix, bytes) in &boot_folder {
            whole_key.extend([prefix.as_bytes(), bytes].concat());
        }
        let fill = |guest: &mut Guest| {
            let release = guest.read_file("/proc/sys/kernel/osrelease")?;
            let release = String::from_utf8_lossy(release.trim_ascii());
            for (prefix, bytes) in &boot_folder {
                guest.write_file(&format!("/boot/{prefix}-{release}"), bytes, 0o644)?;
            }
            prepare(guest)
        };
        let cache = Cache::from_env();
        let guest = machine
            .start_prepared(cache.guests_folder().as_deref(), &whole_key, fill)
            .map_err(with_console)?;
        if !guest.was_restored() {
            cache.trim();
        }
        Ok(guest)
    }

    /// Returns the files that libbpf looks for as `/boot/PREFIX-RELEASE`, each with its prefix: the
    /// config, and the BTF of a kernel that has none built in.
    fn boot_folder(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let files = self.kernel.files();
        let mut folder = Vec::new();
        if let Some(config) = files.evidence.get(&Evidence::Config) {
            folder.push(("config", config.load()?.to_vec()));
        }
        if files.btf_origin == BtfOrigin::External && !files.left_out.is_excerpt {
            folder.push(("vmlinux", files.vmlinux.to_vec()));
        }
        Ok(folder)
    }

    /// Loads the modules `names` into `guest`, after those that they depend on. A module that is
    /// built in or already loaded is passed over.
    pub fn load_modules(&self, guest: &mut Guest, names: &[impl AsRef<str>]) -> Result<()> {
        insert_modules(guest, &self.files.modules(names)?)
    }
}

/// Loads `modules` in their order.
pub fn insert_modules(guest: &mut Guest, modules: &[Module]) -> Result<()> {
    modules.iter().try_for_each(|module| insert(guest, module))
}

fn insert(guest: &mut Guest, module: &Module) -> Result<()> {
    let name = &module.name;
    match guest.insert_module(&module.bytes) {
        Err(kcompat_vm::Error::Refused { source, .. }) => {
            if module.is_optional || source.kind() == ErrorKind::AlreadyExists {
                return Ok(());
            }
            Err(source).with_context(|| format!("the kernel refused the module {name}"))
        }
        result => result.with_context(|| format!("cannot load the module {name}")),
    }
}

/// Adds the console's last lines to the message of a boot that failed.
fn with_console(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(BootError::Lost(lost)) => anyhow!("the kernel did not boot: {lost:#}"),
        _ => error,
    }
}
