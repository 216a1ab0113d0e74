//! Creates metrics in one registry.

use std::time::Duration;

use anyhow::Result;
use prometheus::{GaugeVec, IntCounter, IntCounterVec, Opts, Registry, core::Collector};

use super::limit::Limit;

pub struct Registrar {
    pub registry: Registry,
    overflows: IntCounter,
}

impl Registrar {
    pub fn new() -> Result<Self> {
        let help = "Updates that exceeded a limit on the number of series.";
        let registrar = Self {
            registry: Registry::new_custom(Some("kcompat".to_owned()), None)?,
            overflows: IntCounter::new("series_overflows_total", help)?,
        };
        registrar.register(registrar.overflows.clone())?;
        Ok(registrar)
    }

    pub fn register<T: Clone + Collector + 'static>(&self, metric: T) -> Result<T> {
        self.registry.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    pub fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        self.register(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    pub fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        self.register(GaugeVec::new(Opts::new(name, help), labels)?)
    }

    pub fn limit(&self, max_series: usize, lifetime: Duration) -> Limit {
        Limit::new(max_series, lifetime, &self.overflows)
    }
}
