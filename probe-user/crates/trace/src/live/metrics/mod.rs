//! Records as Prometheus metrics. `docs/fleet.md` lists them, and their names never change.

mod calls;
mod labels;
mod limit;
mod registrar;
mod values;

use std::time::Instant;

use anyhow::Result;
use kcompat_report::Attachment;
use prometheus::{Gauge, GaugeVec, IntCounterVec, Registry, TextEncoder};
use strum::VariantArray as _;

use self::{calls::Calls, labels::CallLabels, registrar::Registrar, values::Values};
use crate::{
    paths::ReadPath,
    recording::{Cause, Read, Record, Skip},
};

/// The HTTP content type of [`Exposition::render`].
pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

/// The metrics of a running trace.
pub struct Metrics {
    registry: Registry,
    hooks: GaugeVec,
    untraced: GaugeVec,
    unmatched: Gauge,
    recording_failed: Gauge,
    lost: IntCounterVec,
    calls: Calls,
    values: Values,
    /// Whether values that the kernel guards from other users are served.
    serves_private_values: bool,
    /// The time of the last [`Self::expire`].
    now: Instant,
}

/// A handle with which another thread renders the current metrics.
#[derive(Clone)]
pub struct Exposition(Registry);

impl Exposition {
    /// Returns the metrics in Prometheus's text format.
    pub fn render(&self) -> Result<String> {
        Ok(TextEncoder::new().encode_to_string(&self.0.gather())?)
    }
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registrar = Registrar::new()?;
        let flag = |name, help| registrar.register(Gauge::new(name, help)?);
        let metrics = Self {
            hooks: registrar.gauge("hooks", "How many hooks are attached.", &["probe"])?,
            untraced: registrar.gauge(
                "untraced",
                "Whether calls go unseen although the host has RDMA modules.",
                &["probe"],
            )?,
            unmatched: flag(
                "filter_unmatched",
                "Whether a filter names something absent, and no call has passed.",
            )?,
            recording_failed: flag(
                "recording_failed",
                "Whether the last write of the recording failed.",
            )?,
            lost: registrar.counter(
                "lost_total",
                "Calls that were not recorded.",
                &["probe", "cause"],
            )?,
            calls: Calls::new(&registrar)?,
            values: Values::new(&registrar)?,
            serves_private_values: false,
            now: Instant::now(),
            registry: registrar.registry,
        };
        // These start at zero, because an alert on an increase misses a series' first value.
        for path in ReadPath::ALL {
            metrics.hooks.with_label_values(&[path.name()]);
            metrics.untraced.with_label_values(&[path.name()]);
            for &cause in Cause::VARIANTS {
                metrics.lost.with_label_values(&[path.name(), cause.into()]);
            }
        }
        Ok(metrics)
    }

    /// Sets whether the values of perf events are served, to anyone who can reach the port.
    pub fn serve_private_values(mut self, is_allowed: bool) -> Self {
        self.serves_private_values = is_allowed;
        self
    }

    pub fn exposition(&self) -> Exposition {
        Exposition(self.registry.clone())
    }

    pub fn set_recording_failed(&self, has_failed: bool) {
        self.recording_failed.set(u8::from(has_failed).into());
    }

    /// Advances the time to `now`. Removes the series that have gone without an update for too
    /// long, and the values of RDMA devices that are not among `devices`.
    pub fn expire(&mut self, now: Instant, devices: &[String]) {
        self.now = now;
        self.calls.expire(now);
        self.values.expire(now, devices);
    }

    pub fn add(&mut self, record: &Record<'_>) {
        match record {
            Record::Start(start) => {
                self.count_hooks(&start.hooks, 1.0);
                start.skipped.iter().for_each(|skip| self.add_skip(skip));
                self.unmatched
                    .set(u8::from(!start.unmatched.is_empty()).into());
            }
            Record::Attach(attach) => {
                self.count_hooks(&attach.hooks, 1.0);
                self.untraced.with_label_values(&[attach.probe]).set(0.0);
            }
            Record::Detach(detach) => self.count_hooks(&detach.hooks, -1.0),
            Record::Skip(skip) => self.add_skip(skip),
            Record::Lost(lost) => {
                let labels = [&*lost.probe, lost.cause.as_deref().unwrap_or_default()];
                self.lost.with_label_values(&labels).inc_by(lost.count);
            }
            Record::Read(call) => self.add_call(call, false),
            Record::Reset(call) => self.add_call(call, true),
            Record::Process(_) | Record::End(_) => {}
        }
    }

    fn count_hooks(&self, hooks: &[Attachment], change: f64) {
        for hook in hooks {
            self.hooks.with_label_values(&[hook.probe]).add(change);
        }
    }

    fn add_skip(&self, skip: &Skip) {
        let untraced = self.untraced.with_label_values(&[&skip.probe]);
        untraced.set(u8::from(skip.is_gap()).into());
    }

    fn add_call(&mut self, call: &Read<'_>, is_reset: bool) {
        let Some(read_path) = ReadPath::named(&call.probe) else {
            return;
        };
        self.unmatched.set(0.0);
        let (labels, now) = (CallLabels::new(call), self.now);
        if let Some(error) = &call.error {
            self.calls.add_error(call, error, &labels, now);
        }
        if is_reset {
            self.calls.add_reset(call, &labels, now);
            self.values.add_reset(call, &labels, now);
            return;
        }
        self.calls.add_read(call, &labels, now);
        if self.serves_private_values || !read_path.has_private_values {
            self.values.add_read(call, &labels, now);
        }
    }
}
