//! From the number of a file in `/dev/infiniband` to its device.

use std::{
    collections::HashMap,
    fs,
    time::{Duration, Instant},
};

/// How long what sysfs said is trusted. Devices are renamed, and their numbers used again.
const LIFE: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub struct DeviceFile {
    pub device: String,
    /// A umad file is of one port.
    pub port: Option<u32>,
    /// The port's base LID, and how many low bits of a LID it ignores.
    lid: Option<(u16, u32)>,
}

impl DeviceFile {
    pub fn has_lid(&self, lid: u16) -> bool {
        (self.lid).is_some_and(|(base, bits)| (base ^ lid).checked_shr(bits) == Some(0))
    }

    fn look_up(number: u32) -> Option<Self> {
        let read = |path: String| Some(fs::read_to_string(path).ok()?.trim_end().to_owned());
        // Inside the kernel, the minor number is the low 20 bits.
        let folder = format!("/sys/dev/char/{}:{}", number >> 20, number & 0xf_ffff);
        let device = read(format!("{folder}/ibdev"))?;
        let port = read(format!("{folder}/port")).and_then(|port| port.parse().ok());
        let lid = port.and_then(|port: u32| {
            let folder = format!("/sys/class/infiniband/{device}/ports/{port}");
            let base = read(format!("{folder}/lid"))?;
            let bits = read(format!("{folder}/lid_mask_count"))?.parse().ok()?;
            Some((
                u16::from_str_radix(base.strip_prefix("0x")?, 16).ok()?,
                bits,
            ))
        });
        Some(Self { device, port, lid })
    }
}

#[derive(Debug, Default)]
pub struct Devices(HashMap<u32, (Instant, Option<DeviceFile>)>);

impl Devices {
    pub fn file(&mut self, number: u32) -> Option<&DeviceFile> {
        if number == 0 {
            return None;
        }
        let is_fresh = |(asked, _): &(Instant, _)| asked.elapsed() < LIFE;
        if !self.0.get(&number).is_some_and(is_fresh) {
            (self.0).insert(number, (Instant::now(), DeviceFile::look_up(number)));
        }
        self.0.get(&number)?.1.as_ref()
    }
}
