//! The uverbs read path: `ibv_read_counters`. Its eBPF programs are in
//! `probe-ebpf/src/program/uverbs`.

mod decode;
mod plan;
#[cfg(test)]
mod tests;

use super::descriptor::Descriptor;

pub const DESCRIPTOR: Descriptor = Descriptor {
    name: "uverbs",
    help: "Flow counters, through ibv_read_counters",
    plan: plan::plan,
    modules: &["ib_core", "ib_uverbs", "ib_uverbs_support", "mlx5_ib"],
    maps: &[],
    decoder: || Box::new(decode::Decoder),
    is_per_process: true,
    has_device: true,
    has_resets: false,
    has_positional_names: true,
    data_counters: &[],
};
