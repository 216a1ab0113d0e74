//! Checks a whole-kernel `diff` against an oracle that compares bpftool's dumps by the rules of
//! `docs/layouts.md`, and shares no code with kcompat.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    process::Command,
};

use serde::Deserialize;
use serde_json::Value;

use crate::common::{
    Run, Sandbox,
    programs::{list, list_or_empty},
};

const ANONYMOUS: &str = "(anon)";

/// A type, or one of its members, parameters or values, as bpftool prints it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    kind: String,
    name: String,
    size: u64,
    type_id: usize,
    ret_type_id: usize,
    encoding: String,
    fwd_kind: String,
    nr_elems: u64,
    bits_offset: u64,
    bitfield_size: u64,
    val: Option<serde_json::Number>,
    members: Vec<Node>,
    params: Vec<Node>,
    values: Vec<Node>,
}

#[derive(Deserialize)]
struct Dump {
    types: Vec<Node>,
}

/// The types of a vmlinux or of one module, by id.
struct Unit<'a> {
    types: Vec<&'a Node>,
    /// Whether the older of the two kernels has only the low 32 bits of enums' values.
    is_clipped: bool,
    digests: HashMap<usize, String>,
}

/// A member's offset in bits, size in bits, and kind.
type MemberLayout = (u64, u64, String);

impl<'a> Unit<'a> {
    /// Skips typedefs and qualifiers, and returns the type with the name of the last typedef.
    fn strip(&self, mut id: usize) -> (usize, &'a Node, &'a str) {
        let mut alias = "";
        loop {
            let node = self.types[id];
            match node.kind.as_str() {
                "TYPEDEF" => alias = &node.name,
                "CONST" | "VOLATILE" | "RESTRICT" | "TYPE_TAG" | "FUNC" => {}
                _ => return (id, node, alias),
            }
            id = node.type_id;
        }
    }

    fn size(&self, id: usize) -> u64 {
        let node = self.strip(id).1;
        match node.kind.as_str() {
            "PTR" => 8,
            "ARRAY" => node.nr_elems * self.size(node.type_id),
            _ => node.size,
        }
    }

    /// Returns the kind of a type that is held by value.
    fn kind(&self, id: usize) -> String {
        let node = self.strip(id).1;
        match (node.kind.as_str(), node.name.as_str()) {
            ("INT", "char") => "char".to_owned(),
            ("INT", "signed char") => "SIGNED".to_owned(),
            ("INT", "float" | "double") => "FLOAT".to_owned(),
            ("INT", _) => node.encoding.clone(),
            ("PTR", _) => format!("*{}", self.pointee(node.type_id)),
            ("ARRAY", _) => format!("[]{}", self.kind(node.type_id)),
            ("ENUM64", _) => "ENUM".to_owned(),
            ("FWD", _) => String::new(),
            (kind, _) => kind.to_owned(),
        }
    }

    /// Describes a type behind a pointer, where structs are compared only by name.
    fn pointee(&self, id: usize) -> String {
        let (_, node, alias) = self.strip(id);
        let name = if node.name == ANONYMOUS {
            alias
        } else {
            &node.name
        };
        let passed = |id| match self.strip(id).1.kind.as_str() {
            "STRUCT" | "UNION" => format!("{} of {}", self.pointee(id), self.size(id)),
            _ => self.pointee(id),
        };
        match node.kind.as_str() {
            "FWD" => format!("{} {name}", node.fwd_kind.to_uppercase()),
            "STRUCT" | "UNION" | "ENUM" | "ENUM64" => format!("{} {name}", self.kind(id)),
            "ARRAY" => format!("[{}]{}", node.nr_elems, self.pointee(node.type_id)),
            "FUNC_PROTO" => {
                let parameters: Vec<_> = node
                    .params
                    .iter()
                    .map(|parameter| passed(parameter.type_id))
                    .collect();
                format!("fn({}){}", parameters.join(","), passed(node.ret_type_id))
            }
            _ => format!("{}/{}", self.kind(id), node.size),
        }
    }

    /// Returns the named members with their types, flattening anonymous members.
    fn members(&self, id: usize, start: u64) -> BTreeMap<&'a str, (MemberLayout, usize)> {
        let mut found = BTreeMap::new();
        for member in &self.strip(id).1.members {
            let (ty, offset) = (member.type_id, start + member.bits_offset);
            if member.name == ANONYMOUS {
                found.extend(self.members(ty, offset));
            } else {
                let bits = Some(member.bitfield_size).filter(|&bits| bits > 0);
                let bits = bits.unwrap_or_else(|| self.size(ty) * 8);
                found.insert(member.name.as_str(), ((offset, bits, self.kind(ty)), ty));
            }
        }
        found
    }

    fn number(&self, value: &Node) -> i128 {
        let number = value.val.as_ref().unwrap().as_i128().unwrap();
        if self.is_clipped {
            number & 0xffff_ffff
        } else {
            number
        }
    }

    /// Returns a hash that is equal for structurally equal types.
    fn digest(&mut self, id: usize) -> String {
        let (id, node, _) = self.strip(id);
        if let Some(known) = self.digests.get(&id) {
            return known.clone();
        }
        let mut text = format!("{} {} {}", self.kind(id), self.size(id), node.nr_elems);
        for (name, (layout, ty)) in self.members(id, 0) {
            let is_integer = self.strip(ty).1.kind == "INT";
            let inside = (!is_integer).then(|| self.digest(ty));
            text += &format!("{name}{layout:?}{inside:?}");
        }
        let values = node
            .values
            .iter()
            .map(|value| (&value.name, self.number(value)));
        text += &format!("{:?}", values.collect::<BTreeMap<_, _>>());
        match node.kind.as_str() {
            "ARRAY" => text += &self.digest(node.type_id),
            "FUNC_PROTO" => {
                text += &(self.digest(node.ret_type_id) + &self.parameters(&node.params))
            }
            _ => {}
        }
        let digest = blake3::hash(text.as_bytes()).to_string();
        self.digests.insert(id, digest.clone());
        digest
    }

    fn parameters(&mut self, all: &[Node]) -> String {
        all.iter()
            .map(|parameter| self.digest(parameter.type_id))
            .collect()
    }
}

/// A kernel's definitions of one kind and name.
#[derive(Default)]
struct Definitions {
    digests: BTreeSet<String>,
    /// For a constant, the values that it has in anonymous enums.
    anonymous: BTreeSet<String>,
    /// The members of the first definition.
    members: BTreeMap<String, MemberLayout>,
    parameters: Vec<String>,
}

type Key = (String, String);

fn key(kind: &str, name: &str) -> Key {
    (kind.to_owned(), name.to_owned())
}

/// Returns every definition in `folder`.
fn read(
    sandbox: &Sandbox,
    folder: &str,
    modules: &[&str],
    is_clipped: bool,
) -> BTreeMap<Key, Definitions> {
    let dump = |file: &str| -> Dump {
        let mut bpftool = Command::new(xtask::system::program("bpftool").unwrap());
        bpftool.current_dir(sandbox.path(folder));
        bpftool.args(["--json", "btf", "dump", "file", file]);
        if file != "vmlinux" {
            bpftool.args(["--base-btf", "vmlinux"]);
        }
        serde_json::from_str(&Run::of(&mut bpftool).assert_status(0).stdout).unwrap()
    };
    let (void, base) = (Node::default(), dump("vmlinux"));
    let modules: Vec<_> = modules.iter().map(|file| dump(file)).collect();
    let mut all = BTreeMap::<_, Definitions>::new();
    for module in [None].into_iter().chain(modules.iter().map(Some)) {
        let own = module.iter().flat_map(|module| &module.types);
        let mut unit = Unit {
            types: [&void].into_iter().chain(&base.types).chain(own).collect(),
            is_clipped,
            digests: HashMap::new(),
        };
        for id in module.map_or(1, |_| 1 + base.types.len())..unit.types.len() {
            let node = unit.types[id];
            for value in &node.values {
                let entry = all.entry(key("constant", &value.name)).or_default();
                entry.digests.insert(unit.number(value).to_string());
                entry
                    .anonymous
                    .extend((node.name == ANONYMOUS).then(|| unit.number(value).to_string()));
            }
            let kind = match node.kind.as_str() {
                _ if node.name == ANONYMOUS => continue,
                "STRUCT" => "struct",
                "UNION" => "union",
                "ENUM" | "ENUM64" if !node.values.is_empty() => "enum",
                "TYPEDEF" => "typedef",
                "FUNC" => "function",
                _ => continue,
            };
            let (key, digest) = match node.name.strip_prefix("btf_trace_") {
                Some(event) if kind == "typedef" => {
                    let callback = unit.strip(unit.strip(id).1.type_id).1;
                    (
                        key("tracepoint", event),
                        unit.parameters(&callback.params[1..]),
                    )
                }
                _ => (key(kind, &node.name), unit.digest(id)),
            };
            let entry = all.entry(key).or_insert_with(|| Definitions {
                digests: BTreeSet::new(),
                anonymous: BTreeSet::new(),
                members: (unit.members(id, 0).into_iter())
                    .map(|(name, (layout, _))| (name.to_owned(), layout))
                    .collect(),
                parameters: (unit.strip(id).1.params.iter())
                    .map(|parameter| parameter.name.clone())
                    .collect(),
            });
            entry.digests.insert(digest);
        }
    }
    all
}

/// Whether two named parameters changed places.
fn has_swap(old: &[String], new: &[String]) -> bool {
    let mut named = old.iter().zip(new).filter(|(name, _)| *name != ANONYMOUS);
    named.any(|(name, replacement)| name != replacement && new.contains(name))
}

/// Asserts that `diff` matches the oracle, and returns the number of changed callback prototypes.
fn assert_diff_matches_oracle(series: [&str; 2], modules: &[&str]) -> usize {
    let sandbox = Sandbox::new();
    for version in series {
        sandbox.unpack(version, &format!("whole-{version}"));
        for file in modules.iter().chain(&["vmlinux"]) {
            sandbox.write(
                format!("k{version}/{file}"),
                sandbox.read(format!("whole-{version}/{file}")),
            );
        }
    }
    let [old, new] = series.map(|version| {
        read(
            &sandbox,
            &format!("k{version}"),
            modules,
            series[0] == "5.10",
        )
    });
    let line = format!("diff k{} k{} --format json", series[0], series[1]);
    let document = sandbox.kcompat(&line).assert_status(1).json();
    assert_eq!(list_or_empty(&document["unknown"]).len(), 0);

    let mut reported = BTreeMap::<Key, Vec<&Value>>::new();
    for item in list(&document["items"]) {
        let [kind, name] = ["kind", "name"].map(|field| item[field].as_str().unwrap());
        for change in list_or_empty(&item["changes"]) {
            reported.entry(key(kind, name)).or_default().push(change);
            if change["change"] == "renamed" && change["path"] == "" {
                reported
                    .entry(key(kind, change["to"].as_str().unwrap()))
                    .or_default();
            }
        }
    }
    let differs = |key: &&Key| match (old.get(*key), new.get(*key)) {
        // The values of a named enum are reported under that enum.
        (old, new) if key.0 == "constant" => {
            [(old, new), (new, old)].iter().any(|(side, other)| {
                let mut values = side.iter().flat_map(|found| &found.anonymous);
                values.any(|value| other.is_none_or(|other| !other.digests.contains(value)))
            })
        }
        (Some(old), Some(new)) => {
            old.digests != new.digests || has_swap(&old.parameters, &new.parameters)
        }
        _ => true,
    };
    let expected: BTreeSet<_> = old.keys().chain(new.keys()).filter(differs).collect();
    let missed: Vec<_> = expected
        .iter()
        .filter(|key| !reported.contains_key(**key))
        .collect();
    let spurious: Vec<_> = reported
        .keys()
        .filter(|key| !expected.contains(key))
        .collect();
    assert!(
        missed.is_empty() && spurious.is_empty(),
        "missed {missed:?}, spurious {spurious:?}"
    );

    let (mut members, mut callbacks) = (0, 0);
    for (key, changes) in &reported {
        let sides = old.get(key).zip(new.get(key));
        let Some((old, new)) =
            sides.filter(|(old, new)| old.digests.len() == 1 && new.digests.len() == 1)
        else {
            continue;
        };
        let names: BTreeSet<_> = old.members.keys().chain(new.members.keys()).collect();
        for name in names {
            let (before, after) = (old.members.get(name), new.members.get(name));
            let is_reported = |word: &str| {
                changes.iter().any(|change| {
                    let is_renamed = change["change"] == "renamed"
                        && [("removed", "path"), ("added", "to")]
                            .iter()
                            .any(|&(as_if, field)| word == as_if && change[field] == **name);
                    is_renamed || (change["path"] == **name && change["change"] == word)
                })
            };
            assert_eq!(
                [is_reported("added"), is_reported("removed")],
                [before.is_none(), after.is_none()],
                "{key:?} {name}"
            );
            members += usize::from(before != after);
            let Some((before, after)) = before.zip(after) else {
                continue;
            };
            assert_eq!(
                [is_reported("moved"), is_reported("resized")],
                [before.0 != after.0, before.1 != after.1],
                "{key:?} {name}"
            );
            // An enum's sign and an array's shape are changes too, and are not in `MemberLayout`'s kind.
            let may_hide_more =
                before.2 == after.2 && (before.2 == "ENUM" || before.2.starts_with('['));
            assert!(
                may_hide_more || is_reported("retyped") == (before.2 != after.2),
                "{key:?} {name}"
            );
            let is_callback = |layout: &MemberLayout| layout.2.starts_with("*fn(");
            callbacks +=
                usize::from(is_callback(before) && is_callback(after) && before.2 != after.2);
        }
    }
    println!(
        "{series:?}: {} names, {members} members, {callbacks} callbacks",
        expected.len()
    );
    assert!(expected.len() > 10_000 && members > 5_000);
    callbacks
}

#[test]
fn a_whole_diff_matches_bpftool_across_pahole_versions() {
    assert!(assert_diff_matches_oracle(["5.10", "6.1"], &[]) >= 76);
}

#[test]
fn a_whole_diff_matches_bpftool_with_modules() {
    assert!(assert_diff_matches_oracle(["6.1", "6.12"], &["ib_core.btf", "ib_uverbs.btf"]) > 0);
}
