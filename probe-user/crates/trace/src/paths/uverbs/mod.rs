//! The uverbs read path: `ibv_read_counters`. Its eBPF programs are in
//! `probe-ebpf/src/program/uverbs`.

mod decode;
mod plan;
#[cfg(test)]
mod tests;

use kcompat_releases::config;

use super::descriptor::{Descriptor, Pool};

pub const DESCRIPTOR: Descriptor = Descriptor {
    name: "uverbs",
    help: "Flow counters, through ibv_read_counters",
    plan: plan::plan,
    modules: &["ib_core", "ib_uverbs", "ib_uverbs_support", "mlx5_ib"],
    needed_with: ("ib_uverbs", config::INFINIBAND_USER_ACCESS),
    maps: &[],
    decoder: || Box::new(decode::Decoder),
    pool: Pool::Process,
    has_private_values: false,
    has_device: true,
    has_resets: false,
    has_positional_names: true,
    data_counters: &[],
};
