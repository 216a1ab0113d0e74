//! The lab's settings for a virtual machine, and the folders that it shares over 9p.

use std::env;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use kcompat_vm::{Accelerator, Machine};

use super::arch::Arch;
use super::image::Image;

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) cpus: u32,
    pub(super) counts_instructions: bool,
    pub(super) kernel_args: Vec<String>,
    pub(super) time_limit: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cpus: 2,
            counts_instructions: false,
            kernel_args: Vec::new(),
            time_limit: Duration::from_secs(300),
        }
    }
}

impl Settings {
    /// Returns a machine that boots `image`, and can mount the host's files and the folder `job`.
    pub(super) fn machine(&self, image: &Image, job: &Path) -> Result<Machine> {
        let mut machine = image.machine()?;
        machine.cpus = self.cpus;
        machine.kernel_args.clone_from(&self.kernel_args);
        machine.kaslr = true;
        machine.boot_limit = self.time_limit;
        if self.counts_instructions {
            machine
                .qemu_args
                .extend(["-icount".into(), "shift=0".into()]);
        } else if image.arch == Arch::Amd64 {
            machine.accelerator = accelerator()?;
        }
        let read_only = |tag, folder| share(tag, folder) + ",readonly=on";
        let shares = [read_only("host", Path::new("/")), share("job", job)]
            .into_iter()
            .chain((image.userland.as_deref()).map(|folder| read_only("system", folder)));
        for share in shares {
            machine.qemu_args.extend(["-virtfs".into(), share.into()]);
        }
        Ok(machine)
    }
}

fn accelerator() -> Result<Accelerator> {
    match env::var("KCOMPAT_LAB_ACCEL").unwrap_or_default().as_str() {
        "" | "tcg" => Ok(Accelerator::Tcg),
        "kvm" => Ok(Accelerator::Kvm),
        other => bail!("KCOMPAT_LAB_ACCEL is `{other}`; set it to tcg or kvm"),
    }
}

fn share(tag: &str, folder: &Path) -> String {
    let folder = folder.to_string_lossy().replace(',', ",,");
    format!("local,mount_tag={tag},path={folder},security_model=none,multidevs=remap")
}
