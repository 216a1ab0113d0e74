//! Edge cases of BTF that other parsers have got wrong.

use serde_json::{Value, json};

use crate::common::{
    Sandbox,
    btf::{Btf, bitfield, kind},
};

/// Returns the definitions of `name` in a kernel folder made of `files`.
#[track_caller]
fn definitions(name: &str, files: &[(&str, Vec<u8>)]) -> Value {
    let sandbox = Sandbox::new();
    for (file, bytes) in files {
        sandbox.write(format!("k/{file}"), bytes);
    }
    let page = sandbox
        .run(["show", name, "-k", "k", "--format", "json"])
        .assert_status(0)
        .json();
    page["items"][0]["kernels"][0]["definitions"].clone()
}

fn member_layouts(definition: &Value) -> Value {
    let members = definition["members"].as_array().unwrap().iter();
    members
        .map(|member| json!([member["name"], member["bit_offset"], member["bit_size"]]))
        .collect()
}

fn sample() -> Btf {
    let mut btf = Btf::new();
    btf.enum64("wide", &[("BIG", 1 << 32)]);
    btf.structure(
        "s",
        16,
        &[("a", Btf::INT, bitfield(3, 5)), ("b", Btf::LONG, 64)],
    );
    btf
}

#[test]
fn an_enum64_and_what_follows_it_both_parse() {
    let files = [("vmlinux", sample().bytes())];
    assert_eq!(
        definitions("wide", &files)[0]["values"][0]["value"],
        1u64 << 32
    );
    assert_eq!(
        member_layouts(&definitions("s", &files)[0]),
        json!([["a", 3, 5], ["b", 64, 64]])
    );
}

#[test]
fn byte_order_and_a_layout_section_change_nothing() {
    let plain = definitions("s", &[("vmlinux", sample().bytes())]);
    for bytes in [sample().big_endian(), sample().with_layout(&[0; 80])] {
        assert_eq!(definitions("s", &[("vmlinux", bytes)]), plain);
    }
}

#[test]
fn a_bitfield_without_the_kind_flag_has_its_offset_and_width() {
    let mut btf = Btf::new();
    let narrow = btf.add(kind::INT, "int", 0, &[4, (2 << 16) | 5]);
    btf.structure("s", 4, &[("a", narrow, 8)]);
    assert_eq!(
        member_layouts(&definitions("s", &[("vmlinux", btf.bytes())])[0]),
        json!([["a", 10, 5]])
    );
}

#[test]
fn empty_modules_are_valid_and_do_not_affect_other_modules() {
    let base = sample();
    let (mut nameless, mut full) = (base.module(), base.module());
    nameless.pointer(Btf::INT);
    full.structure("own", 4, &[("x", Btf::INT, 0)]);
    let files = [
        ("vmlinux", base.bytes()),
        ("bare", base.module().bytes()),
        ("nameless", nameless.bytes()),
        ("full", full.bytes()),
    ];
    assert_eq!(definitions("own", &files)[0]["module"], "full");
}

#[test]
fn a_module_of_another_vmlinux_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.unpack("6.1", "old");
    sandbox.unpack("6.12", "new");
    for (base, other) in [("old", "new"), ("new", "old")] {
        sandbox.write("k/vmlinux", sandbox.read(format!("{base}/vmlinux")));
        sandbox.write("k/ib_umad", sandbox.read(format!("{other}/ib_umad.btf")));
        let run = sandbox.kcompat("show ib_umad_file -k k").assert_status(2);
        let run =
            run.assert_stderr_has("module ib_umad: its BTF was built against another vmlinux");
        assert!(run.stdout.contains("unknown") && !run.stdout.contains("bytes"));
    }
}

#[test]
fn tags_qualifiers_and_typedefs_make_no_difference() {
    let sandbox = Sandbox::new();
    for is_wrapped in [false, true] {
        let mut btf = Btf::new();
        let (mut target, mut number) = (btf.structure("target", 0, &[]), Btf::INT);
        if is_wrapped {
            target = btf.add(kind::TYPE_TAG, "rcu", 0, &[target]);
            number = btf.typedef("s32", number);
            number = btf.add(kind::CONST, "", 0, &[number]);
        }
        let pointer = btf.pointer(target);
        btf.structure("s", 16, &[("p", pointer, 0), ("n", number, 64)]);
        sandbox.write(format!("k/{is_wrapped}.btf"), btf.bytes());
    }
    let page = sandbox
        .kcompat("show s -k k --format json")
        .assert_status(0)
        .json();
    let item = &page["items"][0];
    assert_eq!(item["differences"], json!([]));
    assert_eq!(item["kernels"][1]["definitions"][0]["layout"], "A");
}

#[test]
fn same_name_structs_are_all_shown_without_duplicates() {
    let mut btf = Btf::new();
    for (member, ty, size) in [("a", Btf::INT, 4), ("b", Btf::LONG, 8), ("a", Btf::INT, 4)] {
        btf.structure("twin", size, &[(member, ty, 0)]);
    }
    let found = definitions("twin", &[("vmlinux", btf.bytes())]);
    let found: Value = found
        .as_array()
        .unwrap()
        .iter()
        .map(member_layouts)
        .collect();
    assert_eq!(found, json!([[["a", 0, 32]], [["b", 0, 64]]]));
}

#[test]
fn a_kind_prefix_selects_between_a_struct_and_a_function_of_the_same_name() {
    let mut btf = sample();
    btf.function("s", Btf::INT, &[("only", Btf::LONG)]);
    let files = [("vmlinux", btf.bytes())];
    assert_eq!(definitions("struct s", &files)[0]["size"], 16);
    assert_eq!(
        definitions("function s", &files)[0]["parameters"][0]["name"],
        "only"
    );
}

#[test]
fn a_type_cycle_is_an_error() {
    let (mut through_typedef, mut by_value) = (Btf::new(), Btf::new());
    let looped = through_typedef.typedef("t", through_typedef.next_id());
    through_typedef.structure("s", 4, &[("a", looped, 0)]);
    by_value.structure("s", 4, &[("a", by_value.next_id(), 0)]);
    for btf in [through_typedef, by_value] {
        let sandbox = Sandbox::new();
        sandbox.write("loop.btf", btf.bytes());
        sandbox
            .kcompat("show s -k loop.btf")
            .assert_status(2)
            .assert_stderr_has("loop.btf")
            .assert_stderr_has("itself");
    }
}
