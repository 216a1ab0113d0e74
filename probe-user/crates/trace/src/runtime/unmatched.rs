//! Finds the parts of a filter that match nothing on this host.

use std::{fs, path::Path};

use crate::{
    decode::{
        devices::{RDMA_DEVICES, rdma_devices},
        namespace,
    },
    paths::{Pool, ReadPath},
    recording::Filter,
};

/// `PROC_PID_INIT_INO`, the inode of the initial pid namespace.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
const INTERFACES: &str = "/sys/class/net";

/// Returns a message for each such part. They are not errors, because devices and processes can
/// still appear.
pub fn reasons(filter: &Filter, read_paths: &[ReadPath]) -> Vec<String> {
    let mut reasons = Vec::new();
    let is_contained = namespace::inode("pid").is_some_and(|inode| inode != INITIAL_PID_NAMESPACE);
    for pid in &filter.pids {
        let problem = match process_of(*pid) {
            _ if is_contained => "kcompat is in a pid namespace, and matches the host's pids and \
                                  not those that `ps` shows here; give the host's pid, or use --comm"
                .to_owned(),
            Some(process) if process == *pid => continue,
            Some(process) => format!("that is a thread; give its process, {process}"),
            None => "no such process is visible".to_owned(),
        };
        reasons.push(format!("--pid {pid}: {problem}"));
    }
    for name in &filter.devices {
        let is_in = |folder: &str| !name.contains('/') && Path::new(folder).join(name).exists();
        let has_device = |path: &ReadPath| {
            is_in(if path.pool == Pool::Interface {
                INTERFACES
            } else {
                RDMA_DEVICES
            })
        };
        let problem = if read_paths.iter().any(has_device) {
            continue;
        } else if is_in(INTERFACES) {
            "that is a network interface, which only the ethtool probe reads".to_owned()
        } else if is_in(RDMA_DEVICES) {
            "that is an RDMA device, and ethtool reads network interfaces".to_owned()
        } else {
            format!(
                "there is no such RDMA device or network interface; {}",
                known_devices()
            )
        };
        reasons.push(format!("--device {name}: {problem}"));
    }
    reasons
}

/// Returns the process that the thread `id` belongs to.
fn process_of(id: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let process = status.lines().find_map(|line| line.strip_prefix("Tgid:"))?;
    process.trim().parse().ok()
}

fn known_devices() -> String {
    let names = rdma_devices();
    if names.is_empty() {
        "the host has no RDMA device".to_owned()
    } else {
        format!("the host has {}", names.join(", "))
    }
}
