//! Views of a running trace: a table on the terminal, and Prometheus metrics.

pub mod metrics;
pub mod table;
