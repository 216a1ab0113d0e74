//! `kcompat.toml`.

use std::fs;

use crate::common::{Sandbox, root};

const START: &str = "objects = ['hooks.o']\nkernels = ['5.10', '6.1']\n";

fn with(config: &str) -> Sandbox {
    let sandbox = Sandbox::with_programs();
    sandbox.write("kcompat.toml", config);
    sandbox
}

#[test]
fn a_config_of_version_1_is_read_whole_from_its_own_folder() {
    let sandbox = Sandbox::with_programs();
    for (sample, name) in [
        ("config-1.toml", "kcompat.toml"),
        ("lock-1.lock", "kcompat.lock"),
    ] {
        sandbox.write(
            format!("ci/{name}"),
            fs::read(root().join("probe-user/tests/samples").join(sample)).unwrap(),
        );
    }
    sandbox
        .kcompat("check --config ci/kcompat.toml --format json")
        .exits(1)
        .judges(
            "on_switch: ok | skipped skipped-by-config
         old_state: ok | skipped alternative-unneeded field-missing
         new_state: skipped alternative-unneeded field-missing | ok
         by_global: fail field-missing | fail field-missing
         by_arithmetic: ok | ok
         wrong_way: skipped field-missing | skipped field-missing
         on_read_kprobe: fail function-notrace | ok
         rdma_port_counter: ok | ok
         uverbs: ok | ok",
        );
}

#[test]
fn flags_beat_the_file() {
    let sandbox = with("objects = ['probe.o']\nkernels = ['6.1']\n[globals]\nonly_pid = 1\n");
    sandbox.kcompat("check").exits(1);
    sandbox.kcompat("check -k 5.10").exits(0);
    sandbox.kcompat("check whole.o").exits(0);
    sandbox
        .kcompat("check whole.o --no-config")
        .exits(2)
        .complains("say which kernels");
    with("kernels = ['6.1']\n[globals]\nswitched_off = true\n")
        .kcompat("check branches.o --global switched_off=0 --format json")
        .judges("by_global: ok");
    sandbox
        .kcompat("check --config absent.toml")
        .exits(2)
        .complains("absent.toml");
}

#[test]
fn alternatives_fail_when_none_works() {
    with(&format!(
        "{START}[[alternatives]]\nprograms = ['fentry_absent', 'kprobe_notrace']\n"
    ))
    .kcompat("check --format json")
    .judges(
        "fentry_absent: fail function-missing | skipped alternative-unneeded function-missing
         kprobe_notrace: fail function-notrace | ok",
    );
}

#[test]
fn a_mistake_is_an_error_with_its_line() {
    for (rest, message) in [
        (
            "[[skip]]\nkernels = '>=5.10.300'\nreason = 'b'",
            "an update is not compared",
        ),
        ("kernals = []", "line 3: unknown field `kernals`"),
        ("version = 2", "line 3: this kcompat reads version 1"),
        (
            "[[skip]]\nprogramm = 'a'\nreason = 'b'",
            "line 4: unknown field `programm`",
        ),
        ("[[skip]]\nprogram = 'a'", "missing field `reason`"),
        ("[[skip]]\nkernels = '=<5'\nreason = 'b'", "line 3: =<5"),
        (
            "[[accept]]\ncode = 'feild-missing'\nreason = 'b'",
            "did you mean field-missing?",
        ),
        (
            "[[alternatives]]\nprograms = ['kprobe', 'kporbe']",
            "line 3: no object has a program kporbe",
        ),
        (
            "[globals]\nabsent = 1",
            "line 4: no object has a read-only global absent",
        ),
    ] {
        with(&format!("{START}{rest}\n"))
            .kcompat("check")
            .exits(2)
            .complains(message);
    }
    with("")
        .kcompat("check branches.o -k 6.1 --global switched_off=256")
        .exits(2)
        .complains("does not fit");
    with("")
        .kcompat("check branches.o -k 6.1 --global level=O")
        .exits(2)
        .complains("takes a number");
}

#[test]
fn a_byte_order_mark_and_crlf_make_no_difference() {
    let plain = with(START).kcompat("check").exits(1).stdout;
    assert_eq!(
        with(&format!("\u{feff}{}", START.replace('\n', "\r\n")))
            .kcompat("check")
            .stdout,
        plain
    );
}
