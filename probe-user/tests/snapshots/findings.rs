//! Runs of `check` that together produce every finding code.

use std::collections::BTreeSet;

use kcompat_report::Code;

use crate::{
    common::{Sandbox, btf::Btf},
    inputs::{self, EditedKernel},
    transcript,
};

/// Only a booted kernel gives these. `guest/boot.rs` and the check crate's `boot/tests.rs` assert
/// them.
const GUEST_ONLY: &[&str] = &[
    "attach-refused",
    "complexity-high",
    "kernel-panic",
    "load-refused",
    "load-timeout",
    "load-untried",
];

/// Defines a test for each case, which runs the commands, asserts the codes and takes a snapshot.
/// Accepting new snapshots therefore cannot lose a code.
macro_rules! cases {
    ($($name:ident { $(prepare: $prepare:expr,)? run: $lines:expr, codes: $codes:literal, })*) => {
        const COVERED: &[&str] = &[$($codes),*];
        $(
            #[test]
            fn $name() {
                let sandbox = inputs::sandbox();
                $($prepare(&sandbox);)?
                run_case(stringify!($name), &sandbox, &$lines, $codes);
            }
        )*
    };
}

fn add_the_loaders_objects(sandbox: &Sandbox) {
    let (source, names) = Sandbox::with_objects("loaders");
    for name in names {
        sandbox.write(&name, source.read(&name));
    }
}

fn run_case(name: &str, sandbox: &Sandbox, lines: &[&str], codes: &str) {
    let in_full = |line: &&str| line.replacen("check ", "check --all ", 1);
    let lines: Vec<_> = lines.iter().map(in_full).collect();
    let text = transcript::record(sandbox, &Vec::from_iter(lines.iter().map(String::as_str)));
    let mut missing: Vec<_> = codes.split_whitespace().collect();
    missing.retain(|code| !text.contains(&format!("[{code}]")));
    assert!(missing.is_empty(), "no {missing:?} in:\n{text}");
    transcript::compare(&format!("findings_{name}"), &text);
}

#[test]
fn every_code_has_a_case() {
    let covered = COVERED.iter().flat_map(|codes| codes.split_whitespace());
    let covered: BTreeSet<_> = covered.chain(GUEST_ONLY.iter().copied()).collect();
    let all: BTreeSet<_> = Code::ALL.iter().map(|code| code.name()).collect();
    let differences: Vec<_> = all.symmetric_difference(&covered).collect();
    assert!(
        differences.is_empty(),
        "no case, or no such code: {differences:?}"
    );
}

cases! {
    branches {
        run: ["check branches.o -k 5.10 -k 6.1 -k 6.12-amd64-generic"],
        codes: "field-missing global-fails",
    }
    hooks {
        run: ["check hooks.o -k 5.10 -k 6.1 -k 6.12-amd64-generic -k 7.3"],
        codes: "argument-changed argument-missing attach-type-missing config-missing feature-missing
                function-ambiguous function-missing function-notrace function-refused
                function-suffixed hook-missing lsm-inactive module-not-loaded program-type-missing
                record-changed tracepoint-missing",
    }
    features {
        run: ["check features.o -k 5.10 -k 6.1 -k 6.12-amd64-generic"],
        codes: "helper-barred helper-missing instruction-missing kfunc-missing",
    }
    usage {
        run: ["check usage.o -k 5.10 -k 6.1 -k 6.12-amd64-generic"],
        codes: "map-refused result-invalid section-unknown",
    }
    pointers {
        prepare: name_a_future_kernel,
        run: ["check pointers.o -k 6.1 -k 7.3 -k 9.1.0-1-amd64.btf"],
        codes: "call-invalid not-modelled null-unchecked out-of-bounds reference-invalid stack-too-deep
                verifier-refused",
    }
    relocations {
        run: ["check relocations-disagreeing.o -k 5.10 -k 6.1"],
        codes: "enum-value-missing relocation-invalid type-missing",
    }
    restrictions {
        run: [
            "check restrictions.o -k 6.1 -k 6.12-amd64-generic",
            "check licensed.o shapes-long_key.o shapes-wide_index.o shapes-foreign_flag.o -k 5.10",
        ],
        codes: "argument-changed enum-value-changed function-refused helper-barred map-refused",
    }
    whole_objects {
        run: [
            "check operations.o operations-absent_member.o -k 5.10 -k 6.1",
            "check whole-task_storage.o whole-preallocated_storage.o whole-timer.o whole-proprietary.o -k 5.10 -k 6.1",
            "check whole-absent_option.o whole-narrow_option.o whole-absent_kfunc.o -k 6.1",
            "check whole-symbol.o whole-absent_symbol.o whole-typed_symbol.o whole-mistyped_symbol.o -k 6.1",
        ],
        codes: "hook-missing kconfig-missing ksym-missing map-type-missing",
    }
    loaders {
        prepare: add_the_loaders_objects,
        run: [
            "check form-legacy_map.o form-static_program.o together-two_types.o together-broken_slot.o -k 6.1",
            "check targets.o form-ring_size.o extern-weak_option.o core-narrow_load.o -k 6.1 --loader cilium",
            "check core-guarded_size.o form-tc.o form-task_storage.o -k 6.1 --loader aya",
        ],
        codes: "loader-unsupported object-refused",
    }
    records {
        prepare: |sandbox| attach(sandbox, "record_field", "syscalls/sys_enter_close"),
        run: ["check records.o -k 5.10 -k 6.12-rt -k 7.3"],
        codes: "record-changed record-unknown",
    }
    mistakes {
        prepare: accept_the_deep_calls,
        run: ["check mistakes.o -k 6.1"],
        codes: "analysis-incomplete field-changed field-resized pointer-invalid program-invalid",
    }
    aya {
        run: [
            "check fixed-layout read-format -k 6.1 -k 6.12-amd64-generic",
            "check stripped -k 6.1",
        ],
        codes: "layout-changed layout-unknown",
    }
    other_architectures {
        run: ["check probe.o -k s390x", "check --builtin --probe perf -k s390x"],
        codes: "arch-other arch-unsupported nothing-applies",
    }
    locks {
        prepare: pin_a_removed_member,
        run: [
            "check --lock lock-1.lock -k 5.10 -k 6.12-rt -k 7.3",
            "check --lock lock-2.lock -k 6.1 -k 7.3",
            "check --lock kcompat.lock -k 6.1",
        ],
        codes: "lock-changed lock-missing",
    }
    config {
        prepare: install_the_sample_config,
        run: ["check --config ci/kcompat.toml"],
        codes: "alternative-unneeded skipped-by-config",
    }
    btf_alone {
        prepare: keep_only_the_btf,
        run: [
            "check hooks.o -k bare.btf",
            "check relocations.o records.o -k bare.btf",
            "check --builtin -k bare.btf",
        ],
        codes: "config-unknown events-unknown traceable-unknown",
    }
    missing_files {
        prepare: remove_evidence_files,
        run: [
            "check probe.o --builtin --probe perf -k no-kallsyms",
            "check probe.o --builtin --probe perf -k no-types",
        ],
        codes: "symbols-unknown types-unknown",
    }
    tiny_btf {
        prepare: write_tiny_kernels,
        run: [
            "check whole.o -k tiny.btf",
            "check --builtin --probe perf -k tiny.btf -k ubuntu-5.4.0-1-generic-amd64.btf",
        ],
        codes: "arch-unknown map-type-missing map-types-unknown",
    }
    excerpt {
        run: [
            "import 6.1 --names vfs_read --into excerpt",
            "check probe.o --builtin --probe perf -k excerpt",
        ],
        codes: "fixture-partial",
    }
    options_off {
        prepare: turn_options_off,
        run: [
            "check probe.o -k no-btf",
            "check --builtin --probe perf -k no-fexit",
            "check --builtin --probe uverbs -k 6.1 --no-kprobes",
        ],
        codes: "btf-external fexit-missing kprobes-ruled-out",
    }
    changed_types {
        prepare: change_types,
        run: ["check --builtin --probe hwstats,perf -k changed"],
        codes: "field-missing field-unreadable prototype-changed",
    }
    modules {
        prepare: remove_modules,
        run: [
            "check --builtin --probe mad -k no-umad",
            "check --builtin --probe mad -k no-umad-write",
            "check --builtin --probe hwstats -k no-core-btf",
            "check --builtin --probe hwstats -k vendor",
        ],
        codes: "module-types-unknown module-undescribed module-unknown part-missing",
    }
}

fn attach(sandbox: &Sandbox, program: &str, target: &str) {
    let config = format!("[[target]]\nprogram = '{program}'\nattach = '{target}'\n");
    sandbox.write("kcompat.toml", config);
}

fn pin_a_removed_member(sandbox: &Sandbox) {
    transcript::run(sandbox, "lock task_struct.state -k 5.10").assert_status(0);
}

fn install_the_sample_config(sandbox: &Sandbox) {
    sandbox.write("ci/kcompat.toml", sandbox.read("config-1.toml"));
    sandbox.write("ci/kcompat.lock", sandbox.read("lock-1.lock"));
}

/// A failure hides what is unknown about its program, until it is accepted.
fn accept_the_deep_calls(sandbox: &Sandbox) {
    let config = r#"
        target = [{ program = "deep_calls", attach = "vfs_read" }]
        accept = [{ code = "stack-too-deep", reason = "not loaded" }]
    "#;
    sandbox.write("kcompat.toml", config);
}

fn name_a_future_kernel(sandbox: &Sandbox) {
    sandbox.unpack("7.3", "k");
    sandbox.write("9.1.0-1-amd64.btf", sandbox.read("k/vmlinux"));
}

fn keep_only_the_btf(sandbox: &Sandbox) {
    sandbox.unpack("6.1", "k");
    sandbox.write("bare.btf", sandbox.read("k/vmlinux"));
}

fn remove_evidence_files(sandbox: &Sandbox) {
    EditedKernel::folder(sandbox, "no-kallsyms").remove("kallsyms");
    sandbox.unpack("6.1", "whole");
    for file in ["config", "kallsyms", "available_filter_functions"] {
        sandbox.write(
            format!("no-types/{file}"),
            sandbox.read(format!("whole/{file}")),
        );
    }
}

fn write_tiny_kernels(sandbox: &Sandbox) {
    let mut btf = Btf::new();
    sandbox.write("tiny.btf", btf.bytes());
    btf.enumeration("bpf_map_type", &[("BPF_MAP_TYPE_HASH", 1)]);
    sandbox.write("ubuntu-5.4.0-1-generic-amd64.btf", btf.bytes());
}

fn turn_options_off(sandbox: &Sandbox) {
    EditedKernel::folder(sandbox, "no-btf").remove_lines(&["config"], "CONFIG_DEBUG_INFO_BTF");
    EditedKernel::folder(sandbox, "no-fexit")
        .remove_lines(&["config"], "CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=");
}

fn change_types(sandbox: &Sandbox) {
    EditedKernel::folder(sandbox, "changed")
        .rename_in_btf("group_leader", "group_header")
        .rename_in_btf("nlmsghdr", "nlheader")
        // A second struct pmu, whose member dev is at another offset.
        .rename_in_btf("dst_entry", "pmu");
}

fn remove_modules(sandbox: &Sandbox) {
    let lists = EditedKernel::SYMBOL_LISTS;
    EditedKernel::folder(sandbox, "no-umad")
        .remove_lines(lists, "[ib_umad]")
        .remove("ib_umad.btf");
    EditedKernel::folder(sandbox, "no-umad-write").remove_lines(lists, "ib_umad_write");
    EditedKernel::folder(sandbox, "no-core-btf").remove("ib_core.btf");
    EditedKernel::fixture(sandbox, "vendor")
        .remove("ib_core.btf")
        .edit_manifest(|manifest| {
            let modules = manifest["modules"].as_array_mut().unwrap();
            modules.retain(|module| module != "ib_core");
            manifest["modules_without_btf"] = ["ib_core"].into();
        });
}
