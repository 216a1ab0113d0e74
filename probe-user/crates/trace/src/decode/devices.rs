//! Finds the RDMA device behind a file in `/dev/infiniband`, and applies `--device`.

use std::{
    collections::HashMap,
    fs,
    time::{Duration, Instant},
};

/// How long a lookup in sysfs is cached. Devices are renamed, and their numbers are reused.
const CACHE_TIME: Duration = Duration::from_millis(200);

/// What sysfs says about a uverbs or umad device file.
#[derive(Clone, Debug)]
pub struct DeviceFile {
    pub device: String,
    /// Only a umad file has a port.
    pub port: Option<u32>,
    /// The port's base LID and its LMC, the number of low bits of a LID that the port ignores.
    lid: Option<(u16, u32)>,
}

impl DeviceFile {
    /// Whether `lid` addresses the file's port.
    pub fn has_lid(&self, lid: u16) -> bool {
        (self.lid).is_some_and(|(base, lmc)| (base ^ lid).checked_shr(lmc) == Some(0))
    }

    fn look_up(number: u32) -> Option<Self> {
        let read = |path: String| Some(fs::read_to_string(path).ok()?.trim_end().to_owned());
        // In the kernel's `dev_t`, the minor number is the low 20 bits.
        let folder = format!("/sys/dev/char/{}:{}", number >> 20, number & 0xf_ffff);
        let device = read(format!("{folder}/ibdev"))?;
        let port = read(format!("{folder}/port")).and_then(|port| port.parse().ok());
        let lid = port.and_then(|port: u32| {
            let folder = format!("/sys/class/infiniband/{device}/ports/{port}");
            let base = read(format!("{folder}/lid"))?;
            let base = u16::from_str_radix(base.strip_prefix("0x")?, 16).ok()?;
            let lmc = read(format!("{folder}/lid_mask_count"))?.parse().ok()?;
            Some((base, lmc))
        });
        Some(Self { device, port, lid })
    }
}

/// The host's RDMA devices, and those of them that the user wants.
#[derive(Debug, Default)]
pub struct Devices {
    /// Empty if all are wanted.
    wanted: Vec<String>,
    files: HashMap<u32, (Instant, Option<DeviceFile>)>,
}

impl Devices {
    pub fn new(wanted: Vec<String>) -> Self {
        Self {
            wanted,
            files: HashMap::new(),
        }
    }

    /// Whether `device` passes `--device`.
    pub fn is_wanted(&self, device: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|wanted| wanted == device)
    }

    /// Returns the device file whose `dev_t` is `number`.
    pub fn file(&mut self, number: u32) -> Option<&DeviceFile> {
        if number == 0 {
            return None;
        }
        let is_fresh = |(looked_up, _): &(Instant, _)| looked_up.elapsed() < CACHE_TIME;
        if !self.files.get(&number).is_some_and(is_fresh) {
            (self.files).insert(number, (Instant::now(), DeviceFile::look_up(number)));
        }
        self.files.get(&number)?.1.as_ref()
    }
}
