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
