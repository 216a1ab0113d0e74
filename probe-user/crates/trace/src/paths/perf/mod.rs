//! The perf read path: reads of perf events. Its eBPF programs are in
//! `probe-ebpf/src/program/perf`.

mod decode;
mod names;
mod plan;
#[cfg(test)]
mod tests;

use super::descriptor::{Descriptor, IB_CORE, Pool};

pub const DESCRIPTOR: Descriptor = Descriptor {
    name: "perf",
    help: "read and readv on perf events",
    plan: plan::plan,
    modules: &[],
    needed_with: IB_CORE,
    maps: &[],
    decoder: || Box::new(decode::Decoder::default()),
    pool: Pool::Process,
    has_private_values: true,
    has_device: false,
    has_resets: false,
    has_positional_names: false,
    data_counters: &[],
};
