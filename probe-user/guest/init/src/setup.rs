//! Prepares the system that commands expect: mounts, device links, limits and the loopback device.

use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::{fs, io, mem};

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::sethostname;

/// The file systems that the init itself needs, by type and mount point.
const REQUIRED_MOUNTS: [(&str, &str); 3] =
    [("devtmpfs", "/dev"), ("proc", "/proc"), ("sysfs", "/sys")];

/// The file systems that a kernel may be built without.
const OPTIONAL_MOUNTS: [(&str, &str); 8] = [
    ("devpts", "/dev/pts"),
    ("tmpfs", "/dev/shm"),
    ("tmpfs", "/tmp"),
    ("tracefs", "/sys/kernel/tracing"),
    ("debugfs", "/sys/kernel/debug"),
    ("securityfs", "/sys/kernel/security"),
    ("bpf", "/sys/fs/bpf"),
    ("cgroup2", "/sys/fs/cgroup"),
];

const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/proc/self/fd", "/dev/fd"),
    ("fd/0", "/dev/stdin"),
    ("fd/1", "/dev/stdout"),
    ("fd/2", "/dev/stderr"),
];

/// The hard limit on open files that systemd gives a service.
const MAX_OPEN_FILES: u64 = 512 << 10;

pub fn system() -> io::Result<()> {
    for (kind, path) in REQUIRED_MOUNTS {
        mount_at(kind, path)
            .map_err(|error| io::Error::other(format!("cannot mount {kind}: {error}")))?;
    }
    for (kind, path) in OPTIONAL_MOUNTS {
        let _ = mount_at(kind, path);
    }
    for (target, link) in DEVICE_LINKS {
        symlink(target, link)?;
    }
    for path in ["/root", "/run", "/var/tmp"] {
        fs::create_dir_all(path)?;
    }
    fs::set_permissions("/var/tmp", fs::Permissions::from_mode(0o1777))?;
    sethostname("localhost")?;
    // A kernel may be built without networking.
    let _ = raise_loopback();
    // Without it the guest still works, but may lose the last output before a hang.
    let _ = preempt_commands();
    Ok(())
}

fn mount_at(kind: &str, path: &str) -> io::Result<()> {
    fs::create_dir_all(path)?;
    mount(Some(kind), path, Some(kind), MsFlags::empty(), None::<&str>)?;
    Ok(())
}

fn raise_loopback() -> nix::Result<()> {
    let flags = SockFlag::SOCK_CLOEXEC;
    let socket = socket(AddressFamily::Inet, SockType::Datagram, flags, None)?;
    // SAFETY: All zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    Errno::result(result).map(drop)
}

/// Gives this process, but not its children, real-time priority. On a single CPU it then forwards
/// each write of a command before that command runs on, and perhaps hangs the kernel.
fn preempt_commands() -> nix::Result<()> {
    let policy = libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK;
    let priority: libc::c_int = 99;
    // SAFETY: The kernel's `sched_param` is one `int`. musl's wrapper of this call is a stub.
    let result = unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &priority) };
    Errno::result(result).map(drop)
}

/// Lifts the limits that the init's children inherit.
pub fn lift_limits() -> io::Result<()> {
    setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY)?;
    setrlimit(Resource::RLIMIT_NOFILE, MAX_OPEN_FILES, MAX_OPEN_FILES)?;
    Ok(())
}
