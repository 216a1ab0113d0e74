//! Checking any object uses less than 256 MiB, and a finding names any limit that was reached.

use std::process::Command;

use super::{AMD64, compile};
use crate::common::{KCOMPAT, Run, Sandbox};

/// Checks `source` on one thread with 4 GB of address space, and asserts a peak under 256 MiB.
#[track_caller]
fn check_within_256_mib(flags: &str, source: &str) -> Run {
    let sandbox = Sandbox::new();
    compile(&sandbox, "x", flags, source);
    let script = format!(
        r#"ulimit -v 4000000 && exec env time -q -f %M -o peak "$0" check x.o {AMD64} --format json"#
    );
    let run = Run::of(
        Command::new("sh")
            .args(["-c", &script, KCOMPAT])
            .env("KCOMPAT_CACHE", sandbox.cache())
            .env("RAYON_NUM_THREADS", "1")
            .current_dir(sandbox.path("")),
    );
    let peak = String::from_utf8(sandbox.read("peak")).unwrap();
    let mebibytes = peak.trim().parse::<u64>().unwrap() >> 10;
    println!("peak: {mebibytes} MiB");
    assert!(mebibytes < 256, "{mebibytes} MiB");
    run
}

/// Returns a program `p` with `depth` levels of functions, each of which repeats `call` 8 times.
fn nested_calls(depth: usize, leaf: &str, call: &str, argument: &str) -> String {
    let mut source = format!("static __noinline long f0(long x) {{ {leaf} }}\n");
    for level in 1..=depth {
        let each = (0..8).map(|n| {
            call.replace('F', &format!("f{}", level - 1))
                .replace('N', &n.to_string())
        });
        let calls: String = each.collect();
        source += &format!("static __noinline long f{level}(long x) {{ {calls} return out; }}\n");
    }
    source + &format!("PLAIN(p) {{ long local = out; return f{depth}({argument}); }}")
}

/// Returns a program `p` that runs the assembly `before`, and then `body` `count` times.
fn repeated_assembly(before: &str, count: usize, body: &str) -> String {
    format!(
        r#"PLAIN(p) {{ asm volatile("{before}\n.rept {count}\n{body}\n.endr" ::: "r0", "r1", "r2"); return 0; }}"#
    )
}

const LEAF: &str = "if (out > x) out = x; return out;";

#[test]
fn deeply_nested_calls_get_a_definite_verdict() {
    let call = "out = F(x + N);";
    check_within_256_mib("-g", &nested_calls(3, LEAF, call, "local")).assert_verdicts("p: ok");
    check_within_256_mib("-g", &nested_calls(3, LEAF, "F(8 * x + N);", "1"))
        .assert_verdicts("p: ok");
    // With this many paths, the kernel's own pruning decides.
    check_within_256_mib("-g", &nested_calls(5, LEAF, call, "local"))
        .assert_verdicts("p: unknown not-modelled");
    let failing = nested_calls(4, "return x ? OLD_STATE : out;", call, "local");
    check_within_256_mib("-g", &failing).assert_verdicts("p: fail field-missing");
    check_within_256_mib("-g", &nested_calls(6, LEAF, call, "local"))
        .assert_verdicts("p: fail program-invalid")
        .assert_stdout_has("the verifier's limit of 1000000 instructions");
}

#[test]
fn calls_that_may_be_too_many_for_the_verifier_are_unknown() {
    check_within_256_mib(
        "-g",
        &nested_calls(6, LEAF, "if (out & 1 << N) F(x);", "local"),
    )
    .assert_verdicts("p: unknown analysis-incomplete")
    .assert_stdout_has("limit of 1000000 instructions");
}

#[test]
fn saved_states_are_bounded() {
    let leaf = "return ++*(volatile long *)x + out;";
    let through_the_stack = nested_calls(6, leaf, "if (out & 1 << N) F(x);", "(long)&local");
    let full_stack =
        r".set at, 0\n.rept 512\n.set at, at - 1\n.byte 0x72, 10\n.2byte at\n.4byte 0\n.endr";
    let wide = repeated_assembly(full_stack, 20_000, r"call 7\nif r0 == 0 goto +1\nr0 = 1");
    for source in [through_the_stack, wide] {
        check_within_256_mib("-g", &source)
            .assert_verdicts("p: unknown analysis-incomplete")
            .assert_stdout_has("limit of 96 MiB");
    }
}

#[test]
fn recorded_accesses_are_bounded() {
    check_within_256_mib(
        "-g",
        &repeated_assembly("", 300_000, "r2 = *(u64 *)(r1 + 8)"),
    )
    .assert_verdicts("p: unknown analysis-incomplete")
    .assert_stdout_has("limit of 50000 distinct memory accesses");
}

#[test]
fn an_object_too_large_to_read_is_unknown() {
    let source = r#"PLAIN(p) { asm volatile(".fill 3000000, 8, 0xb7"); return 0; }"#;
    check_within_256_mib("", source)
        .assert_status(3)
        .assert_verdicts("(object): unknown analysis-incomplete")
        .assert_stdout_has("limit of 80 MiB");
}

#[test]
fn large_data_sections_do_not_use_memory() {
    let source = "char zeros[1u << 31]; const volatile char table[300 << 20] = { 1 };
        PLAIN(p) { zeros[9] = table[0]; return 0; }";
    check_within_256_mib("-g", source).assert_verdicts("p: ok");
}

#[test]
fn findings_that_all_programs_share_are_bounded() {
    let each = |n| {
        format!("extern const void absent{n} __ksym; PLAIN(p{n}) {{ return (long)&absent{n}; }}\n")
    };
    check_within_256_mib("-g", &(0..1000).map(each).collect::<String>())
        .assert_verdicts("p999: fail ksym-missing analysis-incomplete")
        .assert_stdout_has("more findings than the limit");
}
