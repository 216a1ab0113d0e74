//! Rules that differ between releases, each of a kind that `cargo xtask accuracy` holds against booted kernels.

use super::{AMD64, compile};
use crate::common::Sandbox;

/// Asserts the verdicts of `source` on 5.10, 6.12 and 7.3.
#[track_caller]
fn assert_verdicts(source: &str, expected: &str) {
    let sandbox = Sandbox::new();
    compile(&sandbox, "a", "-g", source);
    let line = format!("check a.o -k 5.10 {AMD64} -k 7.3 --format json");
    sandbox.kcompat(&line).assert_verdicts(expected);
}

/// Returns a program that runs `code` on a random number in r0, and is invalid unless that jumps to `1f`.
fn must_jump(name: &str, code: &str) -> String {
    format!(
        r#"PLAIN({name}) {{ asm volatile("call 7; {code}; r10 = 1; 1:" ::: "r0", "r1", "r2", "r3", "r4", "r5"); return 0; }}"#
    )
}

#[test]
fn newer_kernels_draw_more_from_a_comparison() {
    let sole = must_jump(
        "sole",
        "r0 &= 16; r0 |= 0x63; if r0 < 0x64 goto 1f; if r0 == 0x73 goto 1f",
    );
    let circular = must_jump(
        "circular",
        "r1 = 0x500000064 ll; if r0 < r1 goto 1f; r1 = 0x700000000 ll; if r0 >= r1 goto 1f; \
         if w0 > 9 goto 1f; r1 = 0x600000000 ll; if r0 >= r1 goto 1f",
    );
    assert_verdicts(
        &(sole + &circular),
        "sole: fail verifier-refused | fail verifier-refused | ok
         circular: fail verifier-refused | fail verifier-refused | ok",
    );
}

#[test]
fn data_sections_have_limits() {
    assert_verdicts(
        r#"char large[5 << 20]; int own SEC(".percpu");
           PLAIN(reads_large) { return large[9]; }
           PLAIN(reads_own) { return own; }"#,
        "reads_large: fail feature-missing | ok | ok
         reads_own: fail feature-missing | fail feature-missing | ok",
    );
}

#[test]
fn newer_kernels_refuse_some_calls() {
    assert_verdicts(
        r#"struct { __uint(type, 15); __uint(max_entries, 1); __type(key, int); __type(value, int); } sockets SEC(".maps");
           SEC("xdp") int deletes(void *ctx) { int key = 0; bpf_map_delete_elem(&sockets, &key); return 0; }
           SEC("cgroup/sysctl") int sets_errno(void *ctx) { bpf_set_retval(-13); return 0; }
           SEC("cgroup/sysctl") int sets_own(void *ctx) { bpf_set_retval(bpf_get_retval()); return 0; }
           SEC("cgroup/sysctl") int sets_number(void *ctx) { bpf_set_retval(13); return 0; }"#,
        "deletes: ok | ok | fail call-invalid
         sets_errno: fail helper-missing | ok | ok
         sets_own: fail helper-missing | ok | ok
         sets_number: fail helper-missing | ok | fail call-invalid",
    );
}

#[test]
fn an_index_that_fits_on_a_small_machine_does_not_fail() {
    let sandbox = Sandbox::new();
    let source = r#"long counts[64];
        struct { __uint(type, 1); __uint(max_entries, 1); } unsized SEC(".maps");
        PLAIN(p) { counts[bpf_get_smp_processor_id()]++; return !bpf_map_lookup_elem(&unsized, counts); }"#;
    compile(&sandbox, "a", "-g", source);
    let line = format!("check a.o {AMD64} --format json");
    (sandbox.kcompat(&line)).assert_verdicts("p: unknown not-modelled");
}
