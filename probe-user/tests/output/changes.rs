//! `diff`, `show` and `lock` agree on which type differences are changes and which are not.

use serde_json::json;

use crate::common::{
    Sandbox,
    btf::{Btf, FLAG, Id, bitfield, kind},
    programs::{list, list_or_empty},
};

/// Adds a type to a file.
type Make = fn(&mut Btf) -> Id;
/// Adds a type that is built from another.
type Wrap = fn(&mut Btf, Id) -> Id;

const INT: Id = Btf::INT;
const LONG: Id = Btf::LONG;

fn unsigned(btf: &mut Btf) -> Id {
    btf.encoded_int("unsigned int", 4, 0)
}

fn callback(btf: &mut Btf, returns: Id, parameters: &[Id]) -> Id {
    let parameters: Vec<_> = parameters.iter().map(|&ty| ("", ty)).collect();
    let prototype = btf.prototype(returns, &parameters);
    btf.pointer(prototype)
}

fn pointer_to_struct(btf: &mut Btf, name: &str, size: u32) -> Id {
    let target = btf.structure(name, size, &[]);
    btf.pointer(target)
}

fn grid(btf: &mut Btf, rows: u32, columns: u32) -> Id {
    let row = btf.array(INT, columns);
    btf.array(row, rows)
}

/// The ways in which a member can use a type. A change to the type must be detected through each.
const USES: [Wrap; 7] = [
    |_, ty| ty,
    |btf, ty| btf.typedef("alias_t", ty),
    |btf, ty| btf.array(ty, 2),
    |btf, ty| btf.pointer(ty),
    |btf, ty| callback(btf, 0, &[ty]),
    |btf, ty| callback(btf, ty, &[]),
    |btf, ty| btf.structure("inner", 48, &[("held", ty, 0)]),
];

/// Writes the kernels `old` and `new`, whose `struct s` has a member `m<N>` for each of `uses`.
fn kernels(sides: [Make; 2], uses: &[Wrap]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (file, make) in ["old", "new"].into_iter().zip(sides) {
        let mut btf = Btf::new();
        let ty = make(&mut btf);
        let names: Vec<_> = (0..uses.len()).map(|index| format!("m{index}")).collect();
        let members: Vec<_> = (names.iter().zip(uses).zip(0..))
            .map(|((name, wrap), index)| (name.as_str(), wrap(&mut btf, ty), index * 512))
            .collect();
        btf.structure("s", 512, &members);
        sandbox.write(file, btf.bytes());
    }
    sandbox
}

/// Asserts that every command reports the first `members` members as retyped, and no other change.
#[track_caller]
fn assert_all_commands_agree(sandbox: &Sandbox, members: usize, case: &str) {
    let status = i32::from(members > 0);
    let whole = sandbox.kcompat("diff old new --format json").json();
    let named = sandbox
        .kcompat("diff old new s --format json")
        .assert_status(status)
        .json();
    let page = sandbox
        .kcompat("show s -k old -k new --format json")
        .assert_status(0)
        .json();
    let in_whole = list_or_empty(&whole["items"])
        .iter()
        .find(|item| item["name"] == "s");
    let changes = &named["items"][0]["changes"];
    assert_eq!(&json!(in_whole)["changes"], changes, "{case}");
    assert_eq!(
        &page["items"][0]["differences"][0]["changes"], changes,
        "{case}"
    );
    let found: Vec<_> = (changes.as_array().into_iter().flatten())
        .map(|change| {
            format!(
                "{} {:.2}",
                change["change"],
                change["path"].as_str().unwrap()
            )
        })
        .collect();
    let expected: Vec<_> = (0..members)
        .map(|index| format!("\"retyped\" m{index}"))
        .collect();
    assert_eq!(found, expected, "{case}");
    let letter = &page["items"][0]["kernels"][1]["definitions"][0]["layout"];
    assert_eq!(letter, if members > 0 { "B" } else { "A" }, "{case}");

    sandbox.kcompat("lock s -k old").assert_status(0);
    sandbox
        .kcompat("check --lock kcompat.lock -k old")
        .assert_status(0);
    sandbox
        .kcompat("check --lock kcompat.lock -k new")
        .assert_status(status);
    sandbox.kcompat("lock s.m* -k old --force").assert_status(0);
    let checked = sandbox
        .kcompat("check --lock kcompat.lock -k new --format json")
        .json();
    let failed = list(&checked["results"])
        .iter()
        .filter(|result| result["verdict"] == "fail");
    assert_eq!(failed.count(), members, "{case}");
}

#[test]
fn a_type_change_is_detected_however_the_type_is_used() {
    let cases: [(&str, [Make; 2]); 13] = [
        ("signedness", [|_| INT, unsigned]),
        (
            "float",
            [|_| INT, |btf| btf.add(kind::FLOAT, "float", 0, &[4])],
        ),
        (
            "bool",
            [
                |btf| btf.encoded_int("unsigned char", 1, 0),
                |btf| btf.encoded_int("_Bool", 1, 4),
            ],
        ),
        (
            "char",
            [
                |btf| btf.encoded_int("char", 1, 0),
                |btf| btf.int("signed char", 1),
            ],
        ),
        (
            "old pahole's s8",
            [
                |btf| btf.encoded_int("signed char", 1, 0),
                |btf| btf.encoded_int("unsigned char", 1, 0),
            ],
        ),
        ("shape", [|btf| grid(btf, 2, 3), |btf| grid(btf, 3, 2)]),
        (
            "argument",
            [
                |btf| callback(btf, 0, &[INT]),
                |btf| callback(btf, 0, &[INT, INT]),
            ],
        ),
        (
            "order",
            [
                |btf| callback(btf, 0, &[INT, LONG]),
                |btf| callback(btf, 0, &[LONG, INT]),
            ],
        ),
        (
            "result",
            [|btf| callback(btf, 0, &[]), |btf| callback(btf, INT, &[])],
        ),
        (
            "variadic",
            [
                |btf| callback(btf, 0, &[INT]),
                |btf| callback(btf, 0, &[INT, 0]),
            ],
        ),
        (
            "target",
            [
                |btf| pointer_to_struct(btf, "page", 8),
                |btf| pointer_to_struct(btf, "folio", 8),
            ],
        ),
        (
            "anonymous target",
            [
                |btf| pointer_to_anonymous(btf, "atomic_t"),
                |btf| pointer_to_anonymous(btf, "atomic64_t"),
            ],
        ),
        (
            "struct by value",
            [|btf| taking_struct(btf, 8), |btf| taking_struct(btf, 24)],
        ),
    ];
    for (case, sides) in cases {
        assert_all_commands_agree(&kernels(sides, &USES), USES.len(), case);
    }
}

fn pointer_to_anonymous(btf: &mut Btf, alias: &str) -> Id {
    let anonymous = btf.structure("", 8, &[]);
    let named = btf.typedef(alias, anonymous);
    btf.pointer(named)
}

fn taking_struct(btf: &mut Btf, size: u32) -> Id {
    let passed = btf.structure("passed", size, &[]);
    callback(btf, 0, &[passed])
}

/// An enum whose one value has all 32 bits set.
fn all_ones(btf: &mut Btf, flag: u32) -> Id {
    let name = btf.string("ALL");
    btf.add(kind::ENUM | flag, "e", 1, &[4, name, u32::MAX])
}

#[test]
fn differences_in_spelling_or_toolchain_are_not_changes() {
    let cases: [(&str, [Make; 2]); 8] = [
        (
            "-funsigned-char",
            [
                |btf| btf.int("char", 1),
                |btf| btf.encoded_int("char", 1, 0),
            ],
        ),
        (
            "old pahole's s8",
            [
                |btf| btf.encoded_int("signed char", 1, 0),
                |btf| btf.int("signed char", 1),
            ],
        ),
        (
            "old pahole's double",
            [
                |btf| btf.encoded_int("double", 8, 0),
                |btf| btf.add(kind::FLOAT, "double", 0, &[8]),
            ],
        ),
        (
            "old pahole's enum",
            [|btf| all_ones(btf, 0), |btf| all_ones(btf, FLAG)],
        ),
        ("long long", [|_| LONG, |btf| btf.int("long long int", 8)]),
        (
            "a target that grew",
            [
                |btf| pointer_to_struct(btf, "page", 8),
                |btf| pointer_to_struct(btf, "page", 16),
            ],
        ),
        (
            "a declared target",
            [
                |btf| pointer_to_struct(btf, "page", 8),
                |btf| {
                    let declared = btf.add(kind::FWD, "page", 0, &[0]);
                    btf.pointer(declared)
                },
            ],
        ),
        (
            "names and qualifiers",
            [
                |btf| callback(btf, 0, &[INT]),
                |btf| {
                    let alias = btf.typedef("s32", INT);
                    let constant = btf.add(kind::CONST, "", 0, &[alias]);
                    let prototype = btf.prototype(0, &[("named", constant)]);
                    btf.pointer(prototype)
                },
            ],
        ),
    ];
    for (case, sides) in cases {
        assert_all_commands_agree(&kernels(sides, &USES), 0, case);
    }
}

#[test]
fn the_signedness_of_a_bitfield_or_enum_is_a_change() {
    let in_bits = |btf: &mut Btf, ty| btf.structure("bits", 4, &[("b", ty, bitfield(0, 1))]);
    let sandbox = kernels([|_| INT, unsigned], &[|_, ty| ty, in_bits]);
    assert_all_commands_agree(&sandbox, 2, "bitfield");

    let known_unsigned = |btf: &mut Btf| {
        btf.enumeration("shows_that_signs_are_recorded", &[("NEGATIVE", -1)]);
        all_ones(btf, 0)
    };
    let sandbox = kernels([known_unsigned, |btf| all_ones(btf, FLAG)], &USES[..1]);
    let words = "m0 was unsigned enum and is signed enum";
    sandbox
        .kcompat("diff old new")
        .assert_status(1)
        .assert_stdout_has(words)
        .assert_stdout_has("ALL renumbered 4294967295 -> -1");
    sandbox.kcompat("lock s -k old --depth 0").assert_status(0);
    sandbox
        .kcompat("check --lock kcompat.lock -k new")
        .assert_status(1)
        .assert_stdout_has(words);
}

#[test]
fn changed_callbacks_signs_and_definitions_are_detected_in_real_kernels() {
    let sandbox = Sandbox::new();
    for (name, old, new, words) in [
        (
            "tcp_congestion_ops",
            "6.1",
            "6.12-amd64-generic",
            "cong_control was void (*)(struct sock *, const struct rate_sample *)",
        ),
        (
            "cpuidle_state.exit_latency_ns",
            "5.10",
            "6.1",
            "was u64 and is s64",
        ),
        ("perf_aux_event", "5.10", "6.1", "16 bytes: header, hw_id"),
    ] {
        sandbox
            .kcompat(&format!("diff {old} {new} {name}"))
            .assert_status(1)
            .assert_stdout_has(words);
        for (pinned, other) in [(old, new), (new, old)] {
            sandbox
                .kcompat(&format!("lock {name} -k {pinned} --force"))
                .assert_status(0);
            let check = |kernel| sandbox.kcompat(&format!("check --lock kcompat.lock -k {kernel}"));
            check(pinned).assert_status(0);
            let words = if pinned == old { words } else { name };
            check(other).assert_status(1).assert_stdout_has(words);
        }
    }
}

/// A kernel with a `struct twin` for each of `members`, which has that one member.
fn same_name_structs(members: &[&str]) -> Btf {
    let mut btf = Btf::new();
    for member in members {
        btf.structure("twin", 4, &[(member, INT, 0)]);
    }
    btf
}

#[test]
fn an_added_or_removed_definition_is_reported_in_every_format() {
    let sandbox = Sandbox::new();
    sandbox.write("two", same_name_structs(&["a", "b"]).bytes());
    sandbox.write("three", same_name_structs(&["c", "b", "a"]).bytes());
    for (pair, word) in [(["two", "three"], "added"), (["three", "two"], "removed")] {
        let [old, new] = pair;
        for name in ["", "twin"] {
            let diff = |format| {
                sandbox
                    .kcompat(&format!("diff {old} {new} {name} --format {format}"))
                    .assert_status(1)
            };
            assert_eq!(
                diff("json").json()["items"],
                json!([{"name": "twin", "kind": "struct", "module": null, "definition": "4 bytes: c",
                        "changes": [{"path": "", "inside": false, "change": word}]}])
            );
            for format in ["text", "markdown", "html"] {
                diff(format)
                    .assert_stdout_has(&format!("1 struct definition {word}"))
                    .assert_stdout_has("4 bytes: c");
            }
        }
        let show =
            |format| sandbox.kcompat(&format!("show twin -k {old} -k {new} --format {format}"));
        assert_eq!(
            show("json").json()["items"][0]["differences"][0]["changes"][0]["change"],
            word
        );
        for format in ["text", "markdown", "html"] {
            show(format).assert_stdout_has(&format!("was {word}"));
        }
        sandbox
            .kcompat(&format!("lock twin -k {old}"))
            .assert_status(0);
        let check = format!("check --lock kcompat.lock -k {new}");
        sandbox
            .kcompat(&check)
            .assert_status(1)
            .assert_stdout_has("4 bytes: c");
    }
    sandbox.write("other", same_name_structs(&["a", "c"]).bytes());
    sandbox
        .kcompat("lock twin -k two -k three")
        .assert_status(0);
    sandbox
        .kcompat("check --lock kcompat.lock -k two -k three")
        .assert_status(0);
    sandbox
        .kcompat("check --lock kcompat.lock -k other")
        .assert_status(1)
        .assert_stdout_has("4 bytes: b");
}

#[test]
fn a_definition_in_a_module_without_btf_is_not_reported_as_removed() {
    let (sandbox, base) = (Sandbox::new(), Btf::new());
    for (module, member) in [("one", "a"), ("two", "b")] {
        let mut btf = base.module();
        btf.structure("twin", 4, &[(member, INT, 0)]);
        btf.enumeration("", &[(&member.to_uppercase(), 1)]);
        for folder in ["both", module] {
            sandbox.write(format!("{folder}/vmlinux"), base.bytes());
            sandbox.write(format!("{folder}/{module}.btf"), btf.bytes());
        }
    }
    for line in [
        "both one",
        "both one twin",
        "one both twin",
        "one two twin",
        "both one B",
    ] {
        sandbox
            .kcompat(&format!("diff {line}"))
            .assert_status(3)
            .assert_stdout_has("not comparable");
    }
    for pinned in ["both", "two"] {
        sandbox
            .kcompat(&format!("lock twin -k {pinned}"))
            .assert_status(0);
        sandbox
            .kcompat("check --lock kcompat.lock -k one")
            .assert_status(3)
            .assert_stdout_has("no BTF for the module two");
    }
}

#[test]
fn a_declaration_is_printed_only_under_the_kernels_that_have_it() {
    let sandbox = kernels(
        [
            |btf| btf.typedef("old_t", INT),
            |btf| btf.typedef("new_t", INT),
        ],
        &USES[..1],
    );
    for (format, heading) in [
        ("text", "\nA  "),
        ("markdown", "\nOn "),
        ("html", "</summary><p class=\"faint\">"),
    ] {
        for name in ["s", "s.m0"] {
            let page = sandbox
                .kcompat(&format!("show {name} -k old -k new --format {format}"))
                .assert_status(0)
                .stdout;
            let listings: Vec<_> = page.split(heading).skip(1).collect();
            assert_eq!(listings.len(), 2, "{page}");
            for (listing, [own, other]) in listings.iter().zip([["old", "new"], ["new", "old"]]) {
                let listing = listing.split("</pre>").next().unwrap();
                assert!(
                    listing.starts_with(own) && listing.contains(&format!("{own}_t")),
                    "{page}"
                );
                assert!(!listing.contains(other), "{page}");
            }
        }
    }
}

#[test]
fn a_replaced_member_is_reported_in_both_text_and_json() {
    let sandbox = Sandbox::new();
    sandbox.write("old", same_name_structs(&["a"]).bytes());
    sandbox.write("new", same_name_structs(&["b"]).bytes());
    sandbox.kcompat("diff old new").assert_stdout_has("a -> b");
    assert_eq!(
        sandbox.kcompat("diff old new --format json").json()["items"][0]["changes"],
        json!([
            {"path": "a", "inside": false, "change": "removed"},
            {"path": "b", "inside": false, "change": "added", "instead_of": "a"},
        ])
    );
}

/// Returns BTF with `depth` nested structs around `leaf`. The outermost is `struct s`, and comes
/// first.
fn nested(depth: u32, leaf: Id) -> Vec<u8> {
    let mut btf = Btf::new();
    for level in 1..=depth {
        let held = if level == depth {
            leaf
        } else {
            btf.next_id() + 1
        };
        btf.structure(if level == 1 { "s" } else { "" }, 8, &[("m", held, 0)]);
    }
    btf.bytes()
}

#[test]
fn a_type_that_exceeds_a_limit_is_an_error_that_names_the_limit() {
    let sandbox = Sandbox::new();
    for (depth, status) in [(64, 1), (65, 2), (70, 2)] {
        sandbox.write("old", nested(depth, INT));
        sandbox.write("new", nested(depth, LONG));
        for line in ["diff old new", "diff old new s"] {
            let run = sandbox.kcompat(line).assert_status(status);
            assert_eq!(
                run.stderr.contains("more than 64 deep"),
                status == 2,
                "{}",
                run.stderr
            );
        }
        if status == 1 {
            sandbox.kcompat("lock s -k old").assert_status(0);
            sandbox
                .kcompat("check --lock kcompat.lock -k old")
                .assert_status(0);
        }
    }
    let chains: [(Wrap, usize, &str); 4] = [
        (|btf, ty| btf.typedef("t", ty), 70, "more than 64 deep"),
        (|btf, ty| btf.pointer(ty), 70, "more than 64 deep"),
        (|btf, ty| btf.array(ty, 1), 70, "more than 64 deep"),
        (
            |btf, ty| btf.union("", 4, &[("a", ty, 0), ("b", ty, 0)]),
            21,
            "1,000,000 members",
        ),
    ];
    for (wrap, times, limit) in chains {
        let mut btf = Btf::new();
        let ty = (0..times).fold(INT, |ty, _| wrap(&mut btf, ty));
        btf.structure("s", 8, &[("m", ty, 0)]);
        sandbox.write("k", btf.bytes());
        let run = sandbox
            .kcompat("show s -k k")
            .assert_status(2)
            .assert_stderr_has(limit);
        assert!(!run.stderr.contains("itself"), "{}", run.stderr);
    }
}
