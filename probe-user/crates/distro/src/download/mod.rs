//! Downloads files, holds them against their checksums, and keeps packages in the cache.

mod checksum;
mod http;
mod stall;
mod store;

pub use self::{
    checksum::Checksum,
    http::{Http, OnProgress, Size, Tracker},
    store::{Download, Store},
};
