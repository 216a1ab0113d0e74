//! Shapes that released projects have, which must not flood the output or be misnamed.

use super::{AMD64, compile};
use crate::common::Sandbox;

#[test]
fn user_memory_has_no_kernel_layout() {
    let sandbox = Sandbox::new();
    for (section, word, warns) in [
        ("uprobe", 14, false),
        ("tp/syscalls/sys_enter_writev", 3, false),
        ("raw_tp/sched_switch", 1, true),
    ] {
        let source = format!(
            r#"SEC("{section}") int p(char **ctx) {{
                char *inner, byte;
                bpf_probe_read(&inner, 8, ctx[{word}] + 16);
                bpf_probe_read(&byte, 1, inner + 1);
                return byte;
            }}"#
        );
        compile(&sandbox, "a", "-g", &source);
        let text = sandbox.kcompat(&format!("check a.o {AMD64}")).stdout;
        assert_eq!(text.contains("[layout-"), warns, "{section}:\n{text}");
    }
}

#[test]
fn many_failures_with_one_fix_are_told_once() {
    let sandbox = Sandbox::new();
    let program = |n| {
        format!(
            "SEC(\"perf_event\") __attribute__((used)) static int p{n}(void *ctx) {{ return {n}; }}\n"
        )
    };
    compile(
        &sandbox,
        "a",
        "-g",
        &(0..20).map(program).collect::<String>(),
    );
    let run = sandbox.kcompat(&format!("check a.o {AMD64}"));
    let text = run.assert_status(1).assert_stdout_has("16 more").stdout;
    assert_eq!(text.matches("fail[").count(), 1, "{text}");
}

#[test]
fn an_architecture_works_only_if_every_object_has_a_build_for_it() {
    let sandbox = Sandbox::new();
    let kprobe = r#"SEC("kprobe/vfs_read") int p(struct pt_regs *ctx) { return ctx->FIRST; }"#;
    let amd64 = "struct pt_regs { long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss; };";
    compile(
        &sandbox,
        "amd64",
        "-g -DFIRST=di",
        &format!("{amd64}{kprobe}"),
    );
    compile(&sandbox, "common", "-g", "PLAIN(other) { return 0; }");
    compile(&sandbox, "counterpart", "-g", "PLAIN(p) { return 0; }");
    for (second, works) in [("common.o", false), ("counterpart.o", true)] {
        let line = format!("check amd64.o {second} -k 6.12-arm64 --format json");
        let support = sandbox.kcompat(&line).json()["support"][0].take();
        assert_eq!(support["oldest_working"].is_string(), works, "{support}");
    }
}

#[test]
fn a_label_in_a_section_is_not_called_inlined() {
    let sandbox = Sandbox::new();
    let source = r#"SEC("kprobe/parse_http") int a(void *ctx) { return 0; }
                    SEC("tracepoint/dirty_page") int b(void *ctx) { return 0; }"#;
    compile(&sandbox, "a", "-g", source);
    sandbox
        .kcompat(&format!("check a.o {AMD64} --loader cilium"))
        .assert_status(3)
        .assert_stdout_has("the kernel has no function parse_http\n")
        .assert_stdout_has("the kernel has no tracepoint dirty_page\n");
}
