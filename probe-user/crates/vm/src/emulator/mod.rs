//! One QEMU process and the host's connections to it: its memory, console, channel and monitor.
//!
//! The guest's RAM is a memfd that QEMU maps. A snapshot reads and writes that file directly, and
//! leaves only the devices' state to QEMU's migration, which would visit every untouched page.

mod memfd;
mod process;
mod qmp;
mod serial;
mod snapshot;
mod store;

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use kcompat_vm_protocol::{
    Channel, ChannelError, POLL_INTERVAL, Reply, Request, SHARED_MEMORY_SIZE,
};

use self::process::Process;
use self::qmp::Qmp;
use self::serial::Serial;
use crate::console::Console;
use crate::error::Cause;
use crate::machine::Machine;
use crate::qemu::Arch;
use crate::{image, initramfs};

/// How long a kernel that has announced a crash may go on printing before QEMU is killed.
const CRASH_LIMIT: Duration = Duration::from_secs(2);

/// The ID of the memory behind the ivshmem device.
const IVSHMEM_ID: &str = "channel";

#[derive(Debug)]
pub(crate) struct Emulator {
    process: Process,
    memory: Memory,
    channel: Channel<Request, Reply>,
    serial: Serial,
    qmp: Qmp,
    crashed_at: Option<Instant>,
}

/// The memory that QEMU shares with this process.
#[derive(Debug)]
struct Memory {
    ram: File,
    ivshmem: File,
}

impl Memory {
    fn new(machine: &Machine) -> io::Result<Self> {
        Ok(Self {
            ram: memfd::sparse("ram", machine.memory_size())?,
            ivshmem: memfd::sparse("ivshmem", SHARED_MEMORY_SIZE as u64)?,
        })
    }

    fn files(&self) -> [&File; 2] {
        [&self.ram, &self.ivshmem]
    }
}

impl Emulator {
    /// Starts booting `kernel`, which is the machine's image in a format that QEMU loads.
    pub fn boot(machine: &Machine, kernel: &[u8]) -> io::Result<Self> {
        Self::spawn(machine, Memory::new(machine)?, Some(kernel), &[])
    }

    /// Resumes a snapshot. The memory is filled while QEMU starts, and the guest runs only once the
    /// whole file has passed its checksum.
    pub fn restore(machine: &Machine, path: &Path) -> io::Result<Self> {
        let (memory, file) = (Memory::new(machine)?, store::open(path)?);
        let (ram, ivshmem) = (memory.ram.try_clone()?, memory.ivshmem.try_clone()?);
        let kernel = match machine.qemu.arch() {
            // `-kernel` adds an option ROM, which the saved state refers to.
            Arch::Amd64 => Some(image::enough_for_qemu(&machine.image)),
            Arch::Arm64 => None,
        };
        let (emulator, devices) = thread::scope(|scope| {
            let read = || snapshot::read(file, name(path), &[&ram, &ivshmem]);
            let reader = thread::Builder::new().spawn_scoped(scope, read)?;
            let emulator = Self::spawn(machine, memory, kernel, &["-incoming", "defer"]);
            let devices = reader
                .join()
                .unwrap_or_else(|error| panic::resume_unwind(error));
            io::Result::Ok((emulator, devices))
        })?;
        let (mut emulator, mut devices) = (emulator?, devices?);
        clear_bar_address(&mut devices);
        (emulator.qmp.load_devices(&devices))
            .map_err(|error| io::Error::other(format!("{error}: {}", emulator.process.stderr())))?;
        emulator.qmp.resume()?;
        Ok(emulator)
    }

    fn spawn(
        machine: &Machine,
        memory: Memory,
        kernel: Option<&[u8]>,
        args: &[&str],
    ) -> io::Result<Self> {
        let (monitor, qemu_monitor) = UnixStream::pair()?;
        let mut inherited = vec![
            qemu_monitor.as_fd(),
            memory.ram.as_fd(),
            memory.ivshmem.as_fd(),
        ];
        let backend = |id: &str, file: &File| {
            let (path, size) = (memfd::path(file), file.metadata()?.len());
            io::Result::Ok(format!(
                "memory-backend-file,id={id},mem-path={path},size={size},share=on"
            ))
        };
        let mut command = Command::new(machine.qemu.program());
        command
            .args(["-nodefaults", "-no-user-config", "-no-reboot"])
            .args(["-nic", "none", "-display", "none"])
            .args(machine.hardware_args(machine.qemu.version()?))
            .args(["-object", &backend("ram", &memory.ram)?])
            .args(["-machine", "memory-backend=ram"])
            .args(["-object", &backend(IVSHMEM_ID, &memory.ivshmem)?])
            // Only the master of an ivshmem device may migrate.
            .args([
                "-device",
                &format!("ivshmem-plain,memdev={IVSHMEM_ID},master=on"),
            ])
            .args(["-chardev", "stdio,id=console,signal=off"])
            .args(["-serial", "chardev:console"])
            .arg("-chardev")
            .arg(format!("socket,id=monitor,fd={}", qemu_monitor.as_raw_fd()))
            .args(["-mon", "chardev=monitor,mode=control"]);
        let (image, initrd);
        if let Some(kernel) = kernel {
            image = memfd::with_contents("kernel", kernel)?;
            initrd = memfd::with_contents("initramfs", &initramfs::build(machine.qemu.arch())?)?;
            inherited.extend([image.as_fd(), initrd.as_fd()]);
            command
                .args(["-kernel", &memfd::path(&image)])
                .args(["-initrd", &memfd::path(&initrd)])
                .args(["-append", &machine.kernel_command_line()]);
        }
        command.args(args).args(&machine.qemu_args);

        Ok(Self {
            serial: Serial::attach(&mut command)?,
            channel: Channel::host(&memory.ivshmem)?,
            process: Process::spawn(command, &inherited)?,
            qmp: Qmp::new(monitor)?,
            memory,
            crashed_at: None,
        })
    }

    /// Pauses the guest, writes its snapshot, and lets it run on.
    pub fn save(&mut self, path: &Path) -> io::Result<()> {
        store::create(path, |file| {
            self.qmp.pause()?;
            let written = (self.qmp.save_devices()).and_then(|devices| {
                snapshot::write(file, name(path), &self.memory.files(), &devices)
            });
            self.qmp.resume().and(written)
        })
    }

    /// Queues a request. Returns false if the channel is full.
    pub fn send(&mut self, request: &Request) -> Result<bool, ChannelError> {
        let sent = self.channel.try_send(request);
        self.ring_if_due();
        sent
    }

    /// Returns the next reply, or `None` at the deadline. The replies that a guest sent before it
    /// died come before the error.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<Reply>, Cause> {
        loop {
            let death = self.death();
            let reply = self.channel.try_receive().map_err(|_| Cause::Corrupt)?;
            self.ring_if_due();
            if reply.is_some() {
                // Whatever the kernel printed before this reply is in the pipe by now.
                self.serial.read();
                return Ok(reply);
            }
            if let Some(cause) = death {
                return Err(cause);
            }
            let remaining = deadline.saturating_duration_since(Instant::now());
            if remaining.is_zero() {
                return self.crash().map_or(Ok(None), Err);
            }
            self.serial.wait(remaining.min(POLL_INTERVAL));
        }
    }

    pub fn console(&self) -> &Console {
        self.serial.console()
    }

    pub fn kill(&mut self) {
        self.process.kill();
        self.serial.read();
    }

    fn ring_if_due(&mut self) {
        if self.channel.take_doorbell() {
            self.serial.ring();
        }
    }

    /// Returns why the guest will send nothing more, if that is so.
    fn death(&mut self) -> Option<Cause> {
        let status = self.process.exit_status();
        self.serial.read();
        if let Some(crash) = self.crash() {
            // A panic reboots, which ends QEMU, unless it comes too early in the boot for that.
            let since = self.crashed_at.get_or_insert_with(Instant::now).elapsed();
            return (status.is_some() || since > CRASH_LIMIT).then_some(crash);
        }
        status.map(|status| match status.success() {
            true => Cause::ShutDown,
            false => Cause::QemuFailed {
                status,
                stderr: self.process.stderr(),
            },
        })
    }

    fn crash(&self) -> Option<Cause> {
        (self.console().crash()).map(|message| Cause::Panicked(message.to_owned()))
    }
}

/// Zeroes the address of the ivshmem memory in a migration stream.
///
/// The stream starts with each RAM block's name, size and address, and QEMU refuses a shared block
/// whose address differs from its own. But a PCI BAR is at zero until the device's state, later in
/// the same stream, maps it.
fn clear_bar_address(stream: &mut [u8]) {
    let entry = [
        IVSHMEM_ID.as_bytes(),
        &(SHARED_MEMORY_SIZE as u64).to_be_bytes(),
    ]
    .concat();
    let start = (stream.windows(entry.len() + 8)).position(|window| window.starts_with(&entry));
    if let Some(start) = start {
        stream[start + entry.len()..][..8].fill(0);
    }
}

/// Returns a snapshot's file name, which is also recorded inside it.
fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}
