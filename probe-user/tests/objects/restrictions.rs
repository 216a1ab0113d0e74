//! Verdicts that follow from the kernel's lists, its maps' limits and each architecture's JIT.

use std::fs;

use crate::common::{Run, Sandbox};

const FOUR_KERNELS: &str = "-k 5.10 -k 6.1 -k 6.12-amd64-generic -k 7.3";

fn check(sandbox: &Sandbox, object: &str, kernels: &str) -> Run {
    sandbox.kcompat(&format!("check {object} {kernels} --format json"))
}

#[test]
fn hooks_and_helpers_follow_each_kernels_lists() {
    check(&Sandbox::with_programs(), "restrictions.o", FOUR_KERNELS).assert_verdicts(
        "modifies_a_listed_function: fail function-refused | fail function-refused | ok | ok
         sleeps_on_a_listed_function: fail function-refused | fail function-refused | ok | ok
         sleeps_on_an_atomic_one: fail function-refused | fail function-refused | fail function-refused | fail function-refused
         modifies_a_system_call: fail function-refused | fail function-refused | fail function-refused | ok
         after_no_return: ok | ok | fail function-refused | fail function-refused
         on_a_union_argument: ok | ok | fail function-refused | ok
         on_a_disabled_hook: warn lsm-inactive | ok | fail function-refused | fail function-refused
         sleeps_on_a_later_hook: fail function-refused lsm-inactive | fail function-refused | fail function-refused | ok
         on_an_alias: ok | ok | ok | ok
         inside_an_instruction: fail function-refused | fail function-refused | fail function-refused | fail function-refused
         sleeps_in_an_iterator: ok | ok | ok | ok
         asks_for_the_result: fail helper-missing | ok | ok | ok
         asks_for_the_address: fail helper-missing | fail helper-barred | fail helper-barred | fail helper-barred",
    );
}

#[test]
fn a_program_that_loads_and_reads_the_wrong_thing_gets_a_warning() {
    check(&Sandbox::with_programs(), "restrictions.o", FOUR_KERNELS).assert_verdicts(
        "on_a_security_stub: warn lsm-inactive | ok | ok | ok
         reads_the_flags: ok | warn argument-changed | warn argument-changed | warn argument-changed
         compares_with_a_constant: warn enum-value-changed | ok | warn enum-value-changed | warn enum-value-changed
         compares_with_nothing: ok | ok | ok | ok",
    );
}

#[test]
fn a_proprietary_licence_bars_security_hooks_and_some_helpers() {
    check(&Sandbox::with_programs(), "licensed.o", "-k 6.1").assert_verdicts(
        "security_hook: fail function-refused
         old_probe_read: fail helper-barred
         reads_the_clock: ok",
    );
}

#[test]
fn a_map_is_created_only_with_the_sizes_and_flags_of_its_type() {
    let sandbox = Sandbox::with_programs();
    for (variant, first_kernel_to_create_it) in [
        ("long_key", 1),
        ("inner_lock", 2),
        ("wide_index", 4),
        ("large_per_cpu_value", 4),
        ("foreign_flag", 4),
    ] {
        let mut verdicts = ["ok"; 4];
        verdicts[..first_kernel_to_create_it].fill("fail map-refused");
        check(&sandbox, &format!("shapes-{variant}.o"), FOUR_KERNELS)
            .assert_verdicts(&format!("beside_the_map: {}", verdicts.join(" | ")));
    }
}

#[test]
fn a_target_from_the_config_may_name_a_module_or_an_iterator_that_cannot_sleep() {
    let sandbox = Sandbox::with_programs();
    sandbox.write(
        "kcompat.toml",
        "version = 1\n\
         [[target]]\nprogram = 'names_a_module'\nattach = 'ib_core:ib_unregister_device'\n\
         [[target]]\nprogram = 'sleeps_in_an_iterator'\nattach = 'bpf_map'\n\
         [[target]]\nprogram = 'inside_an_instruction'\nattach = 'vfs_read+40'\n",
    );
    check(
        &sandbox,
        "restrictions.o",
        "-k 6.12-amd64-generic -k 6.12-arm64",
    )
    .assert_verdicts(
        "names_a_module: warn module-not-loaded | warn module-not-loaded
         sleeps_in_an_iterator: warn function-refused | warn function-refused
         inside_an_instruction: unknown function-refused | ok",
    );
}

/// Unpacks the bundled `series` as the folder `k`, with each line of `file` passed through `edit`.
fn edit_kernel(sandbox: &Sandbox, series: &str, file: &str, edit: impl Fn(&str) -> String) {
    let path = sandbox.unpack(series, "k").join(file);
    let text = fs::read_to_string(&path).unwrap();
    let edited: String = text.lines().map(|line| edit(line) + "\n").collect();
    assert_ne!(edited.trim_end(), text.trim_end());
    fs::write(path, edited).unwrap();
}

#[test]
fn the_sets_in_a_kernels_symbols_win_over_the_tables() {
    let sandbox = Sandbox::with_programs();
    edit_kernel(&sandbox, "6.12", "kallsyms", |line| {
        line.replace("__func__do_exit__", "__func__another__")
    });
    check(&sandbox, "restrictions.o", "-k k").assert_verdicts("after_no_return: ok");
}

#[test]
fn a_kernel_newer_than_the_tables_is_unknown_where_it_does_not_show_its_rule() {
    let sandbox = Sandbox::with_programs();
    edit_kernel(&sandbox, "7.3", "kcompat-fixture.json", |line| {
        line.replace("7.3.", "9.3.")
    });
    check(&sandbox, "restrictions.o", "-k k").assert_verdicts(
        "after_no_return: fail function-refused
         modifies_a_listed_function: ok
         sleeps_on_an_atomic_one: unknown function-refused
         asks_for_the_address: unknown helper-barred",
    );
}

#[test]
fn an_alias_by_address_survives_an_import() {
    let sandbox = Sandbox::with_programs();
    edit_kernel(&sandbox, "6.1", "kallsyms", |line| {
        let line = line.strip_prefix('0').unwrap();
        match line {
            " T vfs_read" => format!("1{line}\n1 t other_name"),
            _ => format!("{:x}{line}", crc32fast::hash(line.as_bytes()) | 2),
        }
    });
    sandbox.write(
        "kcompat.toml",
        "version = 1\n[[target]]\nprogram = 'on_an_alias'\nattach = 'other_name'\n",
    );
    sandbox.kcompat("import k --into saved").assert_status(0);
    check(&sandbox, "restrictions.o", "-k a=k -k b=saved").assert_verdicts("on_an_alias: ok | ok");
}
