//! Finds out whether the running kernel can be traced, by trying.

mod diagnosis;
mod host;
mod perf;

pub use self::{
    diagnosis::{Check, Diagnosis, PerfFeature},
    host::examine,
};
