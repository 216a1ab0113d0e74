//! An object is tied to an architecture only if it reads that architecture's registers.

use serde_json::Value;

use super::{AMD64, compile};
use crate::common::{
    Sandbox,
    programs::{list, list_or_empty},
};

const REGISTERS: &str = "struct pt_regs { unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss; }";
const SHARED: &str = r#"
struct pt_regs *mentioned;
struct bpf_perf_event_data { struct pt_regs regs; __u64 sample_period; } KERNEL;
struct { __uint(type, 4); __uint(key_size, 4); __uint(value_size, 4); } events SEC(".maps");
const volatile int is_on;
struct holder { struct pt_regs *regs; };
#define KPROBE SEC("kprobe/vfs_read") int p(struct pt_regs *ctx)
#define COPY(from) ({ long copy; bpf_probe_read_kernel(&copy, 8, from); copy; })
"#;

/// Compiles each source, and returns it with the verdict and codes of its program `p` on amd64 and
/// arm64.
fn verdicts_per_source(attribute: &str, flags: &str, sources: &[&str]) -> Vec<(String, String)> {
    let (sandbox, mut names) = (Sandbox::new(), String::new());
    for (index, source) in sources.iter().enumerate() {
        let whole = format!("{REGISTERS} {attribute};{source}");
        compile(&sandbox, &format!("o{index}"), flags, &whole);
        names += &format!(" o{index}.o");
    }
    let document =
        (sandbox.kcompat(&format!("check{names} {AMD64} -k 6.12-arm64 --format json"))).json();
    let words = |result: &Value| {
        let codes = list_or_empty(&result["findings"])
            .iter()
            .map(|finding| &finding["code"]);
        let words = [&result["verdict"]].into_iter().chain(codes);
        words
            .map(|word| word.as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let verdicts_of = |(index, source): (usize, &&str)| {
        let results = list(&document["results"]).iter();
        let own = results.filter(|result| {
            result["subject"] == format!("o{index}.o") && result["program"] == "p"
        });
        (
            own.map(words).collect::<Vec<_>>().join(" | "),
            source.to_string(),
        )
    };
    sources.iter().enumerate().map(verdicts_of).collect()
}

#[track_caller]
fn assert_all_verdicts(attribute: &str, sources: &[&str], expected: &str) {
    let sources: Vec<_> = sources
        .iter()
        .map(|source| format!("{SHARED}{source}"))
        .collect();
    let sources: Vec<_> = sources.iter().map(String::as_str).collect();
    for (found, source) in verdicts_per_source(attribute, "-g", &sources) {
        assert_eq!(found, expected, "{attribute} {}", &source[SHARED.len()..]);
    }
}

#[test]
fn an_object_that_reads_no_register_is_checked_on_every_architecture() {
    let sources = [
        "PLAIN(p) { out = NEW_STATE; return 0; }",
        "KPROBE { return bpf_perf_event_output(ctx, &events, 0xffffffff, (void *)&out, 8); }",
        "KPROBE { long stack[4]; return bpf_get_stack(ctx, stack, sizeof stack, 0); }",
        r#"SEC("raw_tp/sys_enter") int p(__u64 *ctx) { out = ctx[1]; return 0; }"#,
        r#"SEC("perf_event") int p(struct bpf_perf_event_data *ctx) { out = ctx->sample_period; return 0; }"#,
    ];
    assert_all_verdicts("", &sources, "ok | ok");
    let guarded = "KPROBE { if (bpf_core_field_exists(ctx->di)) out = ctx->di; return 0; }";
    assert_all_verdicts("KERNEL", &[guarded], "ok | ok");
}

#[test]
fn every_way_of_reading_a_register_ties_the_object_to_its_architecture() {
    let sources = [
        "KPROBE { out = ctx->di; return 0; }",
        "KPROBE { out = ctx->sp; return 0; }",
        "KPROBE { out = COPY(&ctx->di); return 0; }",
        "KPROBE { out = COPY((char *)ctx + (out & 0x78)); return 0; }",
        "KPROBE { if (is_on) out = ctx->di; return 0; }",
        r#"SEC("uprobe") int p(struct pt_regs *ctx) { out = ctx->di; return 0; }"#,
        r#"SEC("perf_event") int p(struct bpf_perf_event_data *ctx) { out = ctx->regs.sp; return 0; }"#,
        r#"SEC("raw_tp/sys_enter") int p(struct pt_regs **ctx) { out = COPY(&ctx[0]->di); return 0; }"#,
        r#"SEC("raw_tp/sys_enter") int p(void *ctx) { out = COPY(&((struct pt_regs *)COPY(ctx))->di); return 0; }"#,
        r#"SEC("tp_btf/sys_exit") int p(struct pt_regs **ctx) { out = ctx[0]->di; return 0; }"#,
        r#"SEC("fentry/__x64_sys_read") int p(struct pt_regs **ctx) { out = ctx[0]->di; return 0; }"#,
        "PLAIN(p) { out = ((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()))->di; return 0; }",
        "__noinline int global(struct pt_regs *regs) { return regs->di; } KPROBE { return global(ctx); }",
        "static __noinline int inner(volatile struct holder *held) { return held->regs->di; }
         KPROBE { struct holder held = { ctx }; return inner(&held); }",
        r#"PLAIN(p) { return 0; } SEC("kprobe") int sibling(struct pt_regs *ctx) { return ctx->di; }"#,
    ];
    for attribute in ["", "KERNEL"] {
        assert_all_verdicts(attribute, &sources, "ok | skipped arch-other");
    }
}

#[test]
fn without_btf_the_architecture_is_inferred_from_register_offsets_or_unknown() {
    let read = |word| format!(r#"SEC("kprobe") int p(long *ctx) {{ return ctx[{word}]; }}"#);
    let found = verdicts_per_source("", "", &[&read(14), &read(0), &read(12)]);
    let verdicts: Vec<_> = found.iter().map(|(verdicts, _)| verdicts).collect();
    let expected = [
        "ok | unknown arch-unknown",
        "unknown arch-unknown | ok",
        "unknown arch-unknown | unknown arch-unknown",
    ];
    assert_eq!(verdicts, expected);
    let copy =
        r#"SEC("kprobe") int p(void *ctx) { return bpf_probe_read_kernel((void *)&out, 8, ctx); }"#;
    assert_eq!(verdicts_per_source("", "-g", &[copy])[0].0, "ok | ok");
}

#[test]
fn register_reads_are_unknown_on_a_kernel_of_unknown_architecture() {
    let sandbox = Sandbox::new();
    let source = format!("{REGISTERS};{SHARED} KPROBE {{ return ctx->di; }}");
    compile(&sandbox, "reads", "-g", &source);
    let mut btf = std::fs::read(sandbox.unpack("6.12", "stock").join("vmlinux")).unwrap();
    let name = memchr::memmem::find(&btf, b"\0orig_ax\0").unwrap();
    btf[name + 1] = b'x';
    sandbox.write("other.btf", btf);
    let run = sandbox.kcompat("check reads.o -k other.btf --format json");
    run.assert_status(3)
        .assert_verdicts("p: unknown arch-unknown");
}
