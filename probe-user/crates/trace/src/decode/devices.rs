//! Finds the RDMA port behind a file in `/dev/infiniband` or a LID, and applies `--device`.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    time::{Duration, Instant},
};

/// The folder in which sysfs has each RDMA device.
pub const RDMA_DEVICES: &str = "/sys/class/infiniband";

/// How long a lookup in sysfs is cached. Devices are renamed, and their numbers are reused.
const CACHE_TIME: Duration = Duration::from_millis(200);

/// What sysfs says about a local device, or one of its ports.
#[derive(Clone, Debug)]
pub struct LocalPort {
    pub device: String,
    /// A uverbs file has no port.
    pub port: Option<u32>,
    /// The port's base LID and its LMC, the number of low bits of a LID that the port ignores.
    lid: Option<(u16, u32)>,
}

/// Returns the names of the host's RDMA devices, sorted.
pub fn rdma_devices() -> Vec<String> {
    let entries = fs::read_dir(RDMA_DEVICES).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().display().to_string())
        .collect();
    names.sort();
    names
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim_end().to_owned())
}

impl LocalPort {
    fn new(device: String, port: Option<u32>) -> Self {
        let lid = port.and_then(|port| {
            let folder = format!("{RDMA_DEVICES}/{device}/ports/{port}");
            let base = read(format!("{folder}/lid"))?;
            let base = u16::from_str_radix(base.strip_prefix("0x")?, 16).ok()?;
            let lmc = read(format!("{folder}/lid_mask_count"))?.parse().ok()?;
            // Neither is assigned before a subnet manager has configured the port.
            (!matches!(base, 0 | u16::MAX)).then_some((base, lmc))
        });
        Self { device, port, lid }
    }

    /// Whether `lid` addresses the port.
    pub fn has_lid(&self, lid: u16) -> bool {
        (self.lid).is_some_and(|(base, lmc)| (base ^ lid).checked_shr(lmc) == Some(0))
    }

    fn of_folder(folder: &Path) -> Option<Self> {
        let port = read(folder.join("port")).and_then(|port| port.parse().ok());
        Some(Self::new(read(folder.join("ibdev"))?, port))
    }

    fn of_file(number: u32) -> Option<Self> {
        // In the kernel's `dev_t`, the minor number is the low 20 bits.
        let folder = format!("/sys/dev/char/{}:{}", number >> 20, number & 0xf_ffff);
        Self::of_folder(folder.as_ref())
    }

    /// Returns every port that takes MADs.
    fn all() -> Vec<Self> {
        let folders = glob::glob("/sys/class/infiniband_mad/umad*")
            .into_iter()
            .flatten();
        folders
            .filter_map(|folder| Self::of_folder(&folder.ok()?))
            .collect()
    }
}

/// The host's RDMA devices, and those of them that the user wants.
#[derive(Debug, Default)]
pub struct Devices {
    /// Empty if all are wanted.
    wanted: Vec<String>,
    files: HashMap<u32, (Instant, Option<LocalPort>)>,
    ports: Option<(Instant, Vec<LocalPort>)>,
}

impl Devices {
    pub fn new(wanted: Vec<String>) -> Self {
        Self {
            wanted,
            ..Self::default()
        }
    }

    /// Whether `device` passes `--device`.
    pub fn is_wanted(&self, device: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|wanted| wanted == device)
    }

    /// Returns the device file whose `dev_t` is `number`.
    pub fn file(&mut self, number: u32) -> Option<&LocalPort> {
        if number == 0 {
            return None;
        }
        let is_fresh = |(looked_up, _): &(Instant, _)| looked_up.elapsed() < CACHE_TIME;
        if !self.files.get(&number).is_some_and(is_fresh) {
            (self.files).insert(number, (Instant::now(), LocalPort::of_file(number)));
        }
        self.files.get(&number)?.1.as_ref()
    }

    /// Returns the local port that a request for `lid` reached from the umad file `number`.
    ///
    /// The host's ports may be on several fabrics, each with its own LIDs. So a port other than the
    /// sender counts only if the request is known to have `arrived` at this host.
    pub fn port_with_lid(&mut self, number: u32, lid: u16, arrived: bool) -> Option<LocalPort> {
        let sender = self.file(number).filter(|sender| sender.has_lid(lid));
        if sender.is_some() || !arrived {
            return sender.cloned();
        }
        self.ports
            .take_if(|(listed, _)| listed.elapsed() >= CACHE_TIME);
        let (_, ports) = self
            .ports
            .get_or_insert_with(|| (Instant::now(), LocalPort::all()));
        let mut matches = ports.iter().filter(|port| port.has_lid(lid));
        matches.next().filter(|_| matches.next().is_none()).cloned()
    }
}
