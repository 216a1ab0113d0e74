//! Lists that are recovered from an image and its modules, against the same kernel booted.

use std::collections::BTreeSet;

use kcompat_kernel::{Cache, Kernel, KernelSet, Spec};
use kcompat_report::Verdict;
use kcompat_trace::Selection;

use xtask::{debian, lab::Guest};

#[track_caller]
fn assert_equal<T: Ord + std::fmt::Debug>(booted: BTreeSet<T>, recovered: BTreeSet<T>) {
    let differences: Vec<_> = booted.symmetric_difference(&recovered).take(20).collect();
    assert!(
        booted.len() > 1000 && differences.is_empty(),
        "{differences:?}"
    );
}

fn agrees_with_the_booted_kernel(series: &str, arch: &str) {
    let name = if arch == "amd64" {
        series.to_owned()
    } else {
        format!("{series}-{arch}")
    };
    let mut paths = vec![Guest::new(&name).unwrap().kernel_folder().unwrap()];
    paths.extend(debian::kernel_for(series, arch, arch).unwrap().files);
    let specs: Vec<_> = paths
        .iter()
        .map(|path| Spec::parse(path.as_ref()).unwrap())
        .collect();
    let mut set = KernelSet::default();
    set.add(&specs, &Cache::default());
    let [booted, packed] = &set.kernels[..] else {
        panic!("{name}: {:?}", set.problems);
    };

    // Every symbol of vmlinux, with its class, in its order.
    let symbols = |kernel: &Kernel| {
        let list = kernel.kallsyms().unwrap();
        list.text_of(
            &list
                .all()
                .filter(|one| one.module.is_none())
                .collect::<Vec<_>>(),
        )
    };
    assert!(symbols(booted) == symbols(packed), "{name}");

    // The package also has the modules that were not loaded.
    let loaded: BTreeSet<_> = booted
        .traceable()
        .unwrap()
        .all()
        .map(|one| one.module)
        .collect();
    let [expected, found] = [booted, packed].map(|kernel| {
        let functions = kernel
            .traceable()
            .unwrap()
            .all()
            .map(|one| (one.module, one.name));
        let real = functions.filter(|(_, name)| !name.starts_with("__ftrace_invalid_address"));
        real.filter(|(module, _)| loaded.contains(module)).collect()
    });
    assert_equal(expected, found);
    let elsewhere: BTreeSet<_> = (packed.kallsyms().unwrap().all())
        .filter(|symbol| !loaded.contains(&symbol.module))
        .filter_map(|symbol| symbol.name.strip_prefix("__traceiter_"))
        .collect();
    let expected: BTreeSet<_> = booted.events().unwrap().all().collect();
    let is_due = |event: &(&str, &str)| expected.contains(event) || !elsewhere.contains(event.1);
    let found = packed.events().unwrap().all().filter(is_due).collect();
    assert_equal(expected, found);

    // And so the plans agree, with no boot.
    let [expected, found] =
        [booted, packed].map(|kernel| kcompat_trace::check(kernel, &Selection::default()));
    for (expected, found) in expected.iter().zip(&found) {
        assert_eq!(
            (found.verdict, &found.plan.hooks),
            (Verdict::Ok, &expected.plan.hooks)
        );
    }
}

#[test]
fn on_6_1() {
    agrees_with_the_booted_kernel("6.1", "amd64");
}

#[test]
fn on_6_12() {
    agrees_with_the_booted_kernel("6.12", "amd64");
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn on_other_kernels() {
    for (series, arch) in [("5.10", "amd64"), ("newest", "amd64"), ("6.12", "arm64")] {
        agrees_with_the_booted_kernel(series, arch);
    }
}
