//! Compares the symbol and event lists recovered from a package with those of the booted kernel.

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

fn assert_package_matches_booted_kernel(series: &str, arch: &str) {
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

    // Every symbol of vmlinux, with its type letter, in order.
    let symbols = |kernel: &Kernel| {
        let list = kernel.kallsyms().unwrap();
        list.text_of(
            &list
                .all()
                .filter(|symbol| symbol.module.is_none())
                .collect::<Vec<_>>(),
        )
    };
    assert!(symbols(booted) == symbols(packed), "{name}");

    // The package also has the modules that were not loaded.
    let loaded: BTreeSet<_> = booted
        .traceable()
        .unwrap()
        .all()
        .map(|function| function.module)
        .collect();
    let [expected, found] = [booted, packed].map(|kernel| {
        let functions = kernel
            .traceable()
            .unwrap()
            .all()
            .map(|function| (function.module, function.name));
        let real = functions.filter(|(_, name)| !name.starts_with("__ftrace_invalid_address"));
        real.filter(|(module, _)| loaded.contains(module)).collect()
    });
    assert_equal(expected, found);
    let in_unloaded_modules: BTreeSet<_> = (packed.kallsyms().unwrap().all())
        .filter(|symbol| !loaded.contains(&symbol.module))
        .filter_map(|symbol| symbol.name.strip_prefix("__traceiter_"))
        .collect();
    let expected: BTreeSet<_> = booted.events().unwrap().all().collect();
    let is_comparable =
        |event: &(&str, &str)| expected.contains(event) || !in_unloaded_modules.contains(event.1);
    let found = packed
        .events()
        .unwrap()
        .all()
        .filter(is_comparable)
        .collect();
    assert_equal(expected, found);

    // The attach plans for the package and the booted kernel are therefore equal.
    let [expected, found] =
        [booted, packed].map(|kernel| kcompat_trace::check(kernel, &Selection::default()));
    assert_eq!([expected.len(), found.len()], [5; 2]);
    for (expected, found) in expected.iter().zip(&found) {
        assert_eq!(
            (found.verdict, &found.plan.hooks),
            (Verdict::Ok, &expected.plan.hooks)
        );
    }
}

#[test]
fn recovered_lists_match_the_booted_6_1() {
    assert_package_matches_booted_kernel("6.1", "amd64");
}

#[test]
fn recovered_lists_match_the_booted_6_12() {
    assert_package_matches_booted_kernel("6.12", "amd64");
}

#[test]
#[ignore = "the wider set of guests: cargo xtask test --full"]
fn recovered_lists_match_other_booted_kernels() {
    for (series, arch) in [("5.10", "amd64"), ("newest", "amd64"), ("6.12", "arm64")] {
        assert_package_matches_booted_kernel(series, arch);
    }
}
