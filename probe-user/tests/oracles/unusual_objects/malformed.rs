//! Objects with a malformed program, or with no program.

use object::{Object as _, ObjectSection as _};

use super::{AMD64, compile};
use crate::common::{Run, Sandbox};

const SIBLINGS: &str = r#"
SEC("raw_tp/sys_exit") int good(void *ctx) { return 0; }
SEC("raw_tp/sys_exit") int old(void *ctx) { return OLD_STATE; }
"#;
const ONLY_BAD_IS_INVALID: &str = "bad: fail program-invalid\ngood: ok\nold: fail field-missing";
const ALL_ARE_INVALID: &str = "bad: fail program-invalid\ngood: fail program-invalid";

fn check(sandbox: &Sandbox) -> Run {
    sandbox.kcompat(&format!("check x.o {AMD64} --format json"))
}

fn sandbox_with_object(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, "x", "-g", source);
    sandbox
}

/// Edits the bytes of one section.
fn patch(sandbox: &Sandbox, section: &str, edit: impl FnOnce(&mut [u8])) {
    let mut bytes = sandbox.read("x.o");
    let elf = object::File::parse(&*bytes).unwrap();
    let (start, len) = elf.section_by_name(section).unwrap().file_range().unwrap();
    edit(&mut bytes[start as usize..][..len as usize]);
    sandbox.write("x.o", bytes);
}

#[test]
fn a_bad_instruction_fails_only_the_programs_that_are_linked_with_it() {
    for (insn, cause) in [
        ("0xff", "the opcode 0xff does not exist"),
        ("0x0fb7", "the register r15 does not exist"),
        ("0x7000005", "a jump leaves its function"),
        ("0x95", "no jump or instruction leads to it"),
        ("0x18", "lacks its second half"),
        (
            "0x0000700000001085",
            "does not go to the start of a function",
        ),
    ] {
        let sandbox = sandbox_with_object(&format!(
            r#"static __noinline int inner(void) {{ asm volatile(".8byte {insn}"); return out; }}
            PLAIN(bad) {{ asm volatile(".8byte {insn}"); return 0; }}
            PLAIN(caller) {{ return inner(); }} {SIBLINGS}"#
        ));
        let run = check(&sandbox)
            .assert_status(1)
            .assert_stdout_has(cause)
            .assert_verdicts(ONLY_BAD_IS_INVALID);
        run.assert_verdicts("caller: fail program-invalid");
    }
}

#[test]
fn an_object_that_libbpf_cannot_open_fails_every_program() {
    let assert_open_fails = |sandbox: &Sandbox, cause: &str| {
        let run = check(sandbox)
            .assert_status(1)
            .assert_stdout_has(cause)
            .assert_verdicts(ALL_ARE_INVALID);
        run.assert_stdout_has("libbpf then cannot open the object");
    };
    let source = format!("int absent(void); PLAIN(bad) {{ return absent(); }} {SIBLINGS}");
    assert_open_fails(&sandbox_with_object(&source), "it calls absent");
    let source = format!("PLAIN(bad) {{ return out; }} {SIBLINGS}");
    // An `Elf64_Rel` has its offset at 0, and its symbol at 12.
    for (byte, cause) in [(2, "is at no instruction"), (14, "symbol does not exist")] {
        let sandbox = sandbox_with_object(&source);
        patch(&sandbox, ".relraw_tp/sys_enter", |bytes| bytes[byte] = 0x7f);
        assert_open_fails(&sandbox, cause);
    }
}

#[test]
fn a_bad_co_re_record_fails_its_program_or_all_programs_if_in_a_subprogram() {
    let good = r#"SEC("raw_tp/sys_exit") int good(void *ctx) { return 0; }"#;
    let inner = "static __noinline int inner(void) { return NEW_STATE; }";
    for (body, expected) in [
        ("NEW_STATE", "bad: fail program-invalid\ngood: ok"),
        ("inner()", ALL_ARE_INVALID),
    ] {
        // The only CO-RE record ends the section; these offsets are in its type, access string and
        // kind.
        for from_end in [10, 6, 4] {
            let sandbox =
                sandbox_with_object(&format!("{inner} PLAIN(bad) {{ return {body}; }} {good}"));
            patch(&sandbox, ".BTF.ext", |bytes| {
                bytes[bytes.len() - from_end] = 0x7f
            });
            let run = check(&sandbox).assert_status(1).assert_verdicts(expected);
            run.assert_stdout_has("a CO-RE relocation is invalid");
        }
    }
}

#[test]
fn a_malformed_struct_ops_member_fails_the_other_members() {
    let sandbox = sandbox_with_object(
        r#"struct tcp_congestion_ops { void (*init)(void *), (*release)(void *); char name[16]; };
        SEC("struct_ops") void bad(void *ctx) { asm volatile(".8byte 0xff"); }
        SEC("struct_ops") void good(void *ctx) {}
        SEC(".struct_ops") struct tcp_congestion_ops table = { bad, good, "x" };"#,
    );
    check(&sandbox)
        .assert_status(1)
        .assert_verdicts(ALL_ARE_INVALID);
}

#[test]
fn an_object_without_programs_is_checked_on_its_maps_and_symbols() {
    let map = |kind| {
        format!(r#"struct {{ __uint(type, {kind}); __uint(max_entries, 4096); }} m SEC(".maps");"#)
    };
    let table = |member: &str| {
        format!(
            r#"struct tcp_congestion_ops {{ {member}; }}; SEC(".struct_ops") struct tcp_congestion_ops t = {{ 1 }};"#
        )
    };
    let symbol = "extern const void no_such_symbol __ksym; const void *address = &no_such_symbol;";
    let unplaced = map(27) + "int forgotten(void *ctx) { return 0; }";
    for (source, status, expected) in [
        (map(27), 0, "ok | ok"),
        // BPF_MAP_TYPE_USER_RINGBUF came with Linux 6.1.
        (map(31), 1, "fail map-type-missing | ok"),
        (table("__u32 flags"), 0, "ok | ok"),
        (
            table("__u64 flags"),
            1,
            "fail field-changed | fail field-changed",
        ),
        (
            table("int novel"),
            1,
            "fail hook-missing | fail hook-missing",
        ),
        (
            symbol.to_owned(),
            1,
            "fail ksym-missing | fail ksym-missing",
        ),
        (unplaced, 0, "warn section-unknown | warn section-unknown"),
    ] {
        let run = sandbox_with_object(&source)
            .kcompat(&format!("check x.o -k 5.10 {AMD64} --format json"));
        run.assert_status(status)
            .assert_verdicts(&format!("(object): {expected}"));
    }
    let sandbox = sandbox_with_object(&(table("int novel") + "PLAIN(other) { return 0; }"));
    check(&sandbox)
        .assert_status(1)
        .assert_verdicts("other: fail hook-missing");
}
