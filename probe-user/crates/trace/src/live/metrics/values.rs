//! The last value of each counter, and whether it is saturated.

use std::time::{Duration, Instant};

use anyhow::Result;
use kcompat_report::escape_controls;
use prometheus::GaugeVec;

use super::{
    labels::{CallLabels, PLACE, number},
    limit::Limit,
    registrar::Registrar,
};
use crate::{
    paths::{Pool, ReadPath},
    recording::{Counter, Read},
};

/// How long a value is served after its last read.
const LIFETIME: Duration = Duration::from_secs(3600);
/// The labels after [`PLACE`].
const LABELS: [&str; 6] = ["counter", "probe", "attribute", "counter_id", "cpu", "comm"];
/// The PortSelect that stands for all of a device's ports.
const ALL_PORTS: &str = "255";

pub struct Values {
    last: GaugeVec,
    saturated: GaugeVec,
    /// Indexed by [`Pool`].
    limits: [Limit; 4],
}

impl Values {
    pub fn new(registrar: &Registrar) -> Result<Self> {
        let labels = [&PLACE[..], &LABELS].concat();
        Ok(Self {
            last: registrar.gauge("last_value", "The value that the last reader got.", &labels)?,
            saturated: registrar.gauge(
                "saturated",
                "Whether a port counter has stopped at all ones.",
                &labels,
            )?,
            limits: [4_000, 4_000, 4_000, 500].map(|series| registrar.limit(series, LIFETIME)),
        })
    }

    pub fn add_read(&mut self, read: &Read<'_>, call: &CallLabels<'_>, now: Instant) {
        // Such counters would be mixed up with another device's, or another namespace's.
        if !read.is_of_unknown_device() && read.netns.is_none() {
            self.set(read, call, &read.counters, now);
        }
    }

    pub fn add_reset(&mut self, reset: &Read<'_>, call: &CallLabels<'_>, now: Instant) {
        let cleared = reset.cleared.as_deref().unwrap_or_default();
        let [device, port, lid, _] = call.place();
        // An agent may keep one counter for both attributes, and a request can stand for other
        // ports or be of an unknown device. The values that it may have cleared become unknown.
        let may_be_cleared = |labels: &[String]| {
            let [its_device, its_port, its_lid, _, counter, probe, ..] = labels else {
                return false;
            };
            its_lid == lid
                && (its_device == device || reset.is_of_unknown_device())
                && (its_port == port
                    || [port, its_port]
                        .iter()
                        .any(|port| ["0", ALL_PORTS].contains(port)))
                && *probe == *reset.probe
                && cleared.iter().any(|name| **name == *counter)
        };
        self.expire_in(Pool::of(reset), now, may_be_cleared);
        if !reset.is_of_unknown_device() && port != ALL_PORTS {
            let zeros: Vec<_> = cleared
                .iter()
                .map(|name| Counter::new(&**name, 0))
                .collect();
            self.set(reset, call, &zeros, now);
        }
    }

    fn set(
        &mut self,
        read: &Read<'_>,
        call: &CallLabels<'_>,
        counters: &[Counter<'_>],
        now: Instant,
    ) {
        let pool = Pool::of(read);
        let has_resets = ReadPath::named(&read.probe).is_some_and(|path| path.has_resets);
        let comm = if pool == Pool::Process {
            call.caller()[0]
        } else {
            ""
        };
        let [device, port, lid, carrier] = call.place();
        let attribute = read.attribute.as_deref().unwrap_or_default();
        for counter in counters {
            let id = number(counter.event_id.or(read.counter_id.map(u64::from)));
            let (name, cpu) = (escape_controls(&counter.name), number(counter.cpu));
            let labels = [
                device,
                port,
                lid,
                carrier,
                &name,
                &read.probe,
                attribute,
                &id,
                &cpu,
                comm,
            ];
            if self.limits[pool as usize].admits(&labels, now) {
                self.last
                    .with_label_values(&labels)
                    .set(counter.value as f64);
                if has_resets {
                    self.saturated
                        .with_label_values(&labels)
                        .set(u8::from(counter.saturated).into());
                }
            }
        }
    }

    /// Removes the values that are old, and those of RDMA devices that are not among `devices`.
    pub fn expire(&mut self, now: Instant, devices: &[String]) {
        self.expire_in(Pool::Local, now, |labels| !devices.contains(&labels[0]));
        for pool in [Pool::Remote, Pool::Interface, Pool::Process] {
            self.expire_in(pool, now, |_| false);
        }
    }

    fn expire_in(&mut self, pool: Pool, now: Instant, is_void: impl FnMut(&[String]) -> bool) {
        for labels in self.limits[pool as usize].expire(now, is_void) {
            let _ = self.last.remove_label_values(&labels);
            let _ = self.saturated.remove_label_values(&labels);
        }
    }
}
