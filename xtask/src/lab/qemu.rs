//! QEMU's command line.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};

use super::arch::Arch;
use super::image::Image;

const KERNEL_ARGS: &[&str] = &[
    // Only warnings and worse reach the console, since boot messages are slow to print.
    "loglevel=5",
    // The exit status goes through /dev/kmsg, which is otherwise rate limited.
    "printk.devkmsg=on",
    // With -no-reboot, these end QEMU at once when the kernel dies.
    "oops=panic",
    "panic=-1",
    // A busy host can stall an emulated timer for long enough to fail the kernel's test of it.
    "no_timer_check",
    // These only cost time under emulation.
    "mitigations=off",
    "cryptomgr.notests",
    "rcupdate.rcu_expedited=1",
];

/// An old core, because pointer authentication is very slow to emulate.
const ARM64_MACHINE: &[&str] = &[
    "-machine",
    "virt",
    "-accel",
    "tcg,thread=single",
    "-cpu",
    "cortex-a57",
];

#[derive(Clone, Debug)]
pub(super) struct Machine {
    pub(super) cpus: u32,
    pub(super) kernel_args: Vec<String>,
    pub(super) time_limit: Duration,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            cpus: 2,
            kernel_args: Vec::new(),
            time_limit: Duration::from_secs(300),
        }
    }
}

impl Machine {
    /// Returns the command that boots `image`, shares the folder `job` and logs the console to a
    /// file.
    pub(super) fn command(&self, image: &Image, job: &Path, console: &Path) -> Result<Command> {
        let (qemu, machine, terminal): (_, &[&str], _) = match image.arch {
            Arch::Amd64 => ("qemu-system-x86_64", &accelerator()?, "console=ttyS0"),
            Arch::Arm64 => ("qemu-system-aarch64", ARM64_MACHINE, "console=ttyAMA0"),
        };
        let userland = image
            .userland
            .iter()
            .map(|folder| share("system", folder) + ",readonly=on");
        let extra_args = self
            .kernel_args
            .iter()
            .map(String::as_str)
            .chain([terminal]);
        let kernel_args: Vec<_> = KERNEL_ARGS.iter().copied().chain(extra_args).collect();

        // setpriv kills QEMU when this process ends, even by SIGKILL.
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig", "KILL", qemu])
            .args(machine)
            .args(["-nodefaults", "-no-user-config", "-no-reboot"])
            .args(["-nic", "none", "-display", "none"])
            .args(["-m", "2G", "-smp", &self.cpus.to_string()])
            .args([
                "-chardev",
                &format!("file,id=console,path={}", escape(console)),
            ])
            .args(["-serial", "chardev:console"])
            .args(["-virtfs", &(share("host", Path::new("/")) + ",readonly=on")])
            .args(["-virtfs", &share("job", job)])
            .args(userland.flat_map(|share| ["-virtfs".to_owned(), share]))
            .args(["-append", &kernel_args.join(" ")])
            .arg("-kernel")
            .arg(image.root.join("vmlinuz"))
            .arg("-initrd")
            .arg(&image.initrd);
        Ok(command)
    }
}

/// KVM is opt-in: under nested virtualisation `/dev/kvm` can open and still hang every guest.
///
/// TCG runs all CPUs on one thread. With a thread per CPU, QEMU can keep executing a breakpoint
/// that the kernel has just patched away, which hangs a guest that attaches or detaches a hook.
fn accelerator() -> Result<[&'static str; 4]> {
    match env::var("KCOMPAT_LAB_ACCEL").unwrap_or_default().as_str() {
        // x86-64-v2, for the host's programs. Wider vectors are slower when emulated.
        "" | "tcg" => Ok(["-accel", "tcg,thread=single", "-cpu", "Nehalem,+rdrand"]),
        "kvm" => Ok(["-accel", "kvm", "-cpu", "host"]),
        other => bail!("KCOMPAT_LAB_ACCEL is `{other}`; set it to tcg or kvm"),
    }
}

fn share(tag: &str, folder: &Path) -> String {
    let folder = escape(folder);
    format!("local,mount_tag={tag},path={folder},security_model=none,multidevs=remap")
}

fn escape(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}
