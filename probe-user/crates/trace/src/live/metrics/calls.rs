//! The counts of reads, errors and resets.

use std::time::{Duration, Instant};

use anyhow::Result;
use kcompat_report::escape_controls;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec};

use super::{
    labels::{CALLER, CallLabels, PLACE, number},
    limit::{Limit, OTHER},
    registrar::Registrar,
};
use crate::recording::Read;

/// How long a count of reads or errors is served after its last change.
const LIFETIME: Duration = Duration::from_secs(3600);
const RESET_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub struct Calls {
    reads: IntCounterVec,
    errors: IntCounterVec,
    durations: HistogramVec,
    resets: IntCounterVec,
    reset_times: GaugeVec,
    read_limit: Limit,
    /// For local and for remote ports, so that a sweep of the fabric hides nothing local.
    error_limits: [Limit; 2],
    /// Likewise. The third is for resets beyond those, which keep their caller and lose their port.
    reset_limits: [Limit; 3],
}

impl Calls {
    pub fn new(registrar: &Registrar) -> Result<Self> {
        let read_labels = [&["probe", "via", "device"][..], &CALLER].concat();
        let error_labels = [&PLACE[..], &["probe", "via", "error", "counter"], &CALLER].concat();
        let reset_labels = [&PLACE[..], &["counter", "source_lid"], &CALLER].concat();
        let durations = HistogramOpts::new("read_duration_seconds", "How long reads took.")
            .buckets(prometheus::exponential_buckets(1e-6, 4.0, 12)?);
        Ok(Self {
            reads: registrar.counter(
                "reads_total",
                "Calls that read counters, or tried to.",
                &read_labels,
            )?,
            errors: registrar.counter(
                "errors_total",
                "Reads and resets that failed.",
                &error_labels,
            )?,
            durations: registrar.register(HistogramVec::new(durations, &["probe", "via"])?)?,
            resets: registrar.counter(
                "resets_total",
                "How often a counter was cleared.",
                &reset_labels,
            )?,
            reset_times: registrar.gauge(
                "last_reset_timestamp_seconds",
                "When a counter was last cleared.",
                &reset_labels,
            )?,
            read_limit: registrar.limit(1_000, LIFETIME),
            error_limits: [500, 200].map(|series| registrar.limit(series, LIFETIME)),
            reset_limits: [1_000, 1_000, 500].map(|series| registrar.limit(series, RESET_LIFETIME)),
        })
    }

    pub fn add_read(&mut self, read: &Read<'_>, call: &CallLabels<'_>, now: Instant) {
        let mut labels = [
            &[&*read.probe, call.via, call.place()[0]][..],
            &call.caller(),
        ]
        .concat();
        self.read_limit.or_other(&mut labels, now);
        self.reads.with_label_values(&labels).inc();
        if let Some(duration_ns) = read.duration_ns {
            let durations = self.durations.with_label_values(&[&*read.probe, call.via]);
            durations.observe(duration_ns as f64 / 1e9);
        }
    }

    pub fn add_error(
        &mut self,
        failed: &Read<'_>,
        error: &str,
        call: &CallLabels<'_>,
        now: Instant,
    ) {
        // A call that asked for several counters is still one error.
        let counter = match Vec::from_iter(failed.requested())[..] {
            [only] => escape_controls(only),
            _ => failed.attribute.as_deref().unwrap_or_default().into(),
        };
        let what = [&*failed.probe, call.via, error, &counter];
        let mut labels = [&call.place()[..], &what, &call.caller()].concat();
        self.error_limits[usize::from(failed.remote_lid().is_some())].or_other(&mut labels, now);
        self.errors.with_label_values(&labels).inc();
    }

    pub fn add_reset(&mut self, reset: &Read<'_>, call: &CallLabels<'_>, now: Instant) {
        let source = number(reset.source_lid);
        let seconds = reset.time_ns.unwrap_or(0) as f64 / 1e9;
        for name in reset.cleared.iter().flatten() {
            let mut labels = [&call.place()[..], &[&**name, &source], &call.caller()].concat();
            if !self.reset_limits[usize::from(reset.remote_lid().is_some())].admits(&labels, now) {
                labels[..PLACE.len()].fill(OTHER);
                self.reset_limits[2].or_other(&mut labels, now);
            }
            self.resets.with_label_values(&labels).inc();
            self.reset_times.with_label_values(&labels).set(seconds);
        }
    }

    /// Removes the series that have not changed for their lifetime.
    pub fn expire(&mut self, now: Instant) {
        let expire = |limit: &mut Limit| limit.expire(now, |_| false);
        for labels in expire(&mut self.read_limit) {
            let _ = self.reads.remove_label_values(&labels);
        }
        for labels in self.error_limits.iter_mut().flat_map(expire) {
            let _ = self.errors.remove_label_values(&labels);
        }
        for labels in self.reset_limits.iter_mut().flat_map(expire) {
            let _ = self.resets.remove_label_values(&labels);
            let _ = self.reset_times.remove_label_values(&labels);
        }
    }
}
