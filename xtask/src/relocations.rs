//! Compares kcompat's CO-RE relocations with bpftool's.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::system;

/// Has `command`, which is bpftool, relocate `object` against `vmlinux`, as a step of generating
/// minimal BTF.
pub(crate) fn relocating(mut command: Command, vmlinux: &Path, object: &Path) -> Command {
    command
        .args(["gen", "min_core_btf"])
        .args([vmlinux, Path::new("/dev/null"), object]);
    command
}

/// Fails unless `report`, from `check --relocations`, matches bpftool's debug log. The object's
/// programs must share a section and call no subprogram. Returns the kind of each relocation.
pub fn compare(vmlinux: &Path, object: &Path, report: &Value) -> Result<Vec<String>> {
    let bpftool = Command::new(system::program("bpftool")?);
    compare_with(relocating(bpftool, vmlinux, object), report)
}

/// Like [`compare`], given a command from [`relocating`].
pub(crate) fn compare_with(mut bpftool: Command, report: &Value) -> Result<Vec<String>> {
    let log = String::from_utf8(bpftool.arg("--debug").output()?.stderr)?;
    let results = report["results"].as_array().context("no results")?;
    let ours: Vec<_> = results
        .iter()
        .filter_map(|result| result["relocations"].as_array())
        .flatten()
        .collect();
    let lines_of = |index: usize| {
        let mark = format!("relo #{index}: ");
        log.lines()
            .filter_map(move |line| Some(line.split_once(&mark)?.1))
    };
    ensure!(
        !ours.is_empty() && lines_of(ours.len()).count() == 0,
        "bpftool has more than {} relocations",
        ours.len()
    );
    let mut kinds = Vec::new();
    for (index, relocation) in ours.iter().enumerate() {
        let kind = relocation["kind"].as_str().context("no kind")?;
        let lines: Vec<_> = lines_of(index).collect();
        let matching = lines.iter().find(|line| line.starts_with("matching"));
        let between = |line: &str, start: &str, end: char| {
            line.split_once(start)?
                .1
                .split(end)
                .next()?
                .parse::<u64>()
                .ok()
        };
        let theirs = match kind {
            "byte_off" => matching.and_then(|line| between(line, "@ offset ", ')')),
            "target_type_id" => matching.and_then(|line| between(line, "> [", ']')),
            "local_type_id" => lines.first().and_then(|line| between(line, "> [", ']')),
            // A 32-bit value is logged as 32 bits, but patched in sign-extended.
            "enumval_value" => matching
                .and_then(|line| Some((line.contains("enum64"), between(line, " = ", ' ')?)))
                .map(|(is_wide, value)| if is_wide { value } else { value as i32 as u64 }),
            "field_exists" | "type_exists" | "type_matches" | "enumval_exists" => {
                Some(matching.is_some().into())
            }
            _ => None,
        };
        // A bitfield's byte offset is that of its containing integer, which is not in the log.
        let is_bitfield = kind == "byte_off"
            && ours[index..].iter().take(6).any(|other| {
                other["path"] == relocation["path"]
                    && other["kind"] == "rshift_u64"
                    && other["value"].as_u64().is_some_and(|shift| shift % 8 != 0)
            });
        ensure!(
            lines
                .first()
                .is_some_and(|line| line.starts_with(&format!("<{kind}>")))
                && relocation["found"] == (matching.is_some() || kind == "local_type_id")
                && (is_bitfield || theirs.is_none_or(|value| relocation["value"] == value)),
            "kcompat has {relocation}, and bpftool {lines:#?}"
        );
        kinds.push(kind.to_owned());
    }
    Ok(kinds)
}
