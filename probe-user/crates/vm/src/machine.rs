//! A guest's settings, and the QEMU arguments that they become.

use std::ffi::OsString;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::qemu::{Arch, Qemu, Version};

const KERNEL_ARGS: &[&str] = &[
    // Only warnings and worse reach the console, since boot messages are slow to print.
    "loglevel=5",
    // With -no-reboot, these end QEMU at once when the kernel dies.
    "oops=panic",
    "panic=-1",
    // A busy host can stall an emulated timer for long enough to fail the kernel's test of it.
    "no_timer_check",
    // There is little other entropy, and getrandom() would block.
    "random.trust_cpu=on",
    // These only cost time under emulation.
    "mitigations=off",
    "cryptomgr.notests",
    "rcupdate.rcu_expedited=1",
];

/// x86-64-v3, which some distributions require. `max` would add five-level paging and more, which
/// is slow to emulate. QEMU's `xsave` hangs the boot unless `xsaveopt` is there too.
const X86_64_V3: &str = "Nehalem,check=off,level=13,+rdrand,+xsave,+xsaveopt,\
                         +avx,+avx2,+bmi1,+bmi2,+f16c,+fma,+abm,+movbe";
/// For an old QEMU, which has no AVX, and whose faulty BMI crashes the kernel's zstd decompressor.
const X86_64_V2: &str = "Nehalem,+rdrand";

/// How the guest's instructions are executed.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Accelerator {
    /// QEMU's emulator, which works everywhere.
    #[default]
    Tcg,
    /// The host's CPU, for a guest of the host's architecture. It is never chosen automatically:
    /// under nested virtualisation, `/dev/kvm` can open and still hang every guest.
    Kvm,
}

/// A kernel image and the settings to boot it with.
#[derive(Clone)]
#[non_exhaustive]
pub struct Machine {
    /// The emulator, which decides the architecture.
    pub qemu: Qemu,
    /// The kernel image.
    pub image: Arc<Vec<u8>>,
    /// The guest's memory, which also holds its files: 2048 by default. The host allocates only the
    /// pages that the guest touches.
    pub memory_mib: u32,
    /// The number of CPUs: one by default.
    pub cpus: u32,
    /// TCG by default.
    pub accelerator: Accelerator,
    /// Whether the kernel randomises its addresses. It is off by default: it makes a snapshot a
    /// third larger, and on arm64 it forces page table isolation, which is slow to emulate.
    pub kaslr: bool,
    /// Additions to the kernel's command line. They come last, so they override the defaults.
    pub kernel_args: Vec<String>,
    /// Additions to QEMU's command line, such as a device. They come last too.
    pub qemu_args: Vec<OsString>,
    /// How long a boot may take: two minutes by default.
    pub boot_limit: Duration,
}

impl Machine {
    /// Creates a machine with the default settings.
    ///
    /// For amd64, `image` is a bzImage, or an ELF `vmlinux` with a PVH entry point. For arm64 it is
    /// an uncompressed `Image`. The caller must
    /// unwrap anything else, such as a unified kernel image or a U-Boot image.
    pub fn new(qemu: Qemu, image: impl Into<Arc<Vec<u8>>>) -> Self {
        Self {
            qemu,
            image: image.into(),
            memory_mib: 2048,
            cpus: 1,
            accelerator: Accelerator::default(),
            kaslr: false,
            kernel_args: Vec::new(),
            qemu_args: Vec::new(),
            boot_limit: Duration::from_secs(120),
        }
    }

    pub(crate) fn memory_size(&self) -> u64 {
        u64::from(self.memory_mib) << 20
    }

    pub(crate) fn kernel_command_line(&self) -> String {
        // The early consoles show why a kernel dies before its serial driver is up.
        let console = match self.qemu.arch() {
            Arch::Amd64 => "console=ttyS0,115200 earlyprintk=ttyS0,115200",
            Arch::Arm64 => "console=ttyAMA0 earlycon",
        };
        let extra = self.kernel_args.iter().map(String::as_str);
        let words: Vec<_> = ([console].iter().chain(KERNEL_ARGS).copied())
            .chain((!self.kaslr).then_some("nokaslr"))
            .chain(extra)
            .collect();
        words.join(" ")
    }

    /// Returns QEMU's arguments for the board, the CPUs and the size of the memory.
    pub(crate) fn hardware_args(&self, version: &Version) -> Vec<OsString> {
        let is_kvm = self.accelerator == Accelerator::Kvm;
        let board = match self.qemu.arch() {
            Arch::Amd64 => "pc",
            // The default GICv2 is quicker to emulate, but has eight CPUs and is not on every host.
            Arch::Arm64 if is_kvm || self.cpus > 8 => "virt,gic-version=max",
            Arch::Arm64 => "virt",
        };
        let cpu = match self.qemu.arch() {
            _ if is_kvm => "host",
            Arch::Amd64 if version.release >= (7, 2, 2) => X86_64_V3,
            Arch::Amd64 => X86_64_V2,
            // A server's core, with LSE atomics. Pointer authentication is very slow to emulate.
            Arch::Arm64 if version.release >= (7, 1, 0) => "neoverse-n1",
            Arch::Arm64 => "max,pauth=off,sve=off",
        };
        // With a thread for each CPU, TCG can keep executing a breakpoint that the kernel has just
        // patched away, which hangs a guest that modifies its own code.
        let accelerator = if is_kvm { "kvm" } else { "tcg,thread=single" };
        [
            ["-machine", board],
            ["-accel", accelerator],
            ["-cpu", cpu],
            ["-smp", &self.cpus.to_string()],
            ["-m", &format!("{}M", self.memory_mib)],
        ]
        .as_flattened()
        .iter()
        .map(OsString::from)
        .collect()
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Machine")
            .field("qemu", &self.qemu)
            .field("memory_mib", &self.memory_mib)
            .field("cpus", &self.cpus)
            .field("accelerator", &self.accelerator)
            .field("kaslr", &self.kaslr)
            .field("kernel_args", &self.kernel_args)
            .field("qemu_args", &self.qemu_args)
            .finish_non_exhaustive()
    }
}
