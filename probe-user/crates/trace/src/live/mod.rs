//! Views of a running trace: a scrolling table, the panes of `top`, and Prometheus metrics.

pub mod metrics;
pub mod table;
pub mod top;
