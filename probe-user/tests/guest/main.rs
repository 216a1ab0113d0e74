//! Tests `trace`, `doctor` and `check`'s verdicts on real kernels. Each test boots a guest, runs a
//! script from `scripts/` in it, and asserts on the files that the script writes.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod boot;
mod callers;
mod command;
mod container;
mod ethtool;
mod fleet;
mod gaps;
mod hwstats;
mod lab;
mod loaders;
mod loads;
mod loss;
mod mad;
mod modules;
mod paths;
mod perf;
mod ports;
mod records;
mod run;
mod service;
mod top;
mod uverbs;
mod vendor;
mod vm;

/// Defines a module for each scenario, with a test for each guest. Guests in brackets always run;
/// the others need `--include-ignored`.
macro_rules! scenarios {
    ($($name:ident = $run:path: [$($always:ident),*] $($full:ident)*;)*) => {$(
        mod $name {
            $(#[test]
            fn $always() {
                $run(stringify!($always));
            })*
            $(#[test]
            #[ignore = "the wider set of guests: cargo xtask test --full"]
            fn $full() {
                $run(stringify!($full));
            })*
        }
    )*};
}

scenarios! {
    every_path = crate::paths::run: [v6_1, v6_12] v5_10 newest v6_12_arm64;
    sleepers = crate::loss::sleepers: [v6_12] v5_10 v6_1 newest v6_12_arm64;
    losses = crate::loss::run: [v6_1] v5_10 v6_12 newest v6_12_arm64;
    changing_modules = crate::modules::run: [v6_1] v5_10 v6_12 newest v6_12_arm64;
    the_command = crate::command::run: [v6_1] v5_10 v6_12 newest v6_12_arm64;
    stripped_modules = crate::vendor::stripped: [v6_12] v5_10 v6_1 newest v6_12_arm64;
    other_layouts = crate::vendor::other_layouts: [] v6_1 v6_12;
    blind_spots = crate::gaps::run: [v6_1] v5_10 v6_12 newest;
    who_it_was = crate::callers::run: [v6_1] v5_10 v6_12 newest v6_12_arm64;
    ports_and_rates = crate::ports::run: [v6_12] v5_10 v6_1 newest v6_12_arm64;
    the_unit = crate::service::run: [v6_12] v6_1;
    the_daemonset = crate::container::run: [] v6_12;
    top_in_tmux = crate::top::run: [v6_1] v6_12;
    booted_verdicts = crate::boot::verdicts: [v6_1] v5_10 v6_12 newest v6_12_arm64;
    long_loads = crate::boot::long_loads: [] v5_10 v6_12 v6_12_arm64;
    real_loads = crate::loads::run: [v6_12] v5_10 v6_1 newest;
    each_loader = crate::loaders::run: [v6_12] v5_10 v6_1 newest;
    event_formats = crate::records::run: [v6_12] v5_10 v6_1 newest v6_12_arm64;
    prometheus = crate::fleet::run: [] v6_12;
    the_manual = crate::fleet::documented_commands: [] v6_12;
    a_million_reads = crate::loss::soak: [] v6_12;
}
