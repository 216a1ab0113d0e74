//! Checks that kcompat and the tool it is timed against give the same result.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::peers::Release;
use crate::process::{Run, SHORT};

pub(super) fn json(mut kcompat: Command) -> Result<Value> {
    let output = kcompat.arg("--format=json").output()?;
    serde_json::from_slice(&output.stdout)
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Fails unless pahole agrees with `page`, the JSON of `show`, about kernel number `index`: on the
/// type's size, and on the offset and size of each member that is not a bitfield.
pub(super) fn ensure_same_layout(
    page: &Value,
    index: usize,
    vmlinux: &Path,
    peer: Release,
) -> Result<()> {
    let item = &page["items"][0];
    let text = peer
        .pahole(item["name"].as_str().context("no item")?, vmlinux)?
        .capture(SHORT)?;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let ours = &item["kernels"][index]["definitions"][0];
    ensure!(
        text.contains(&format!("/* size: {},", ours["size"])),
        "pahole has another size than {}",
        ours["size"]
    );
    ensure!(items(&ours["members"]).count() > 0, "{ours} has no members");
    for member in items(&ours["members"]) {
        let [offset, size] =
            ["bit_offset", "bit_size"].map(|field| member[field].as_u64().unwrap_or(1));
        if let Some(name) = member["name"]
            .as_str()
            .filter(|name| !text.contains(&format!(" {name}:")))
        {
            let comment = format!("; /* {} {} */", offset / 8, size / 8);
            let mut before = text
                .match_indices(&comment)
                .filter_map(|(at, _)| text[..at].rsplit("*/").next());
            ensure!(
                before.any(|declaration| declaration.contains(name)),
                "pahole does not have {member}"
            );
        }
    }
    Ok(())
}

/// Fails unless `diff` adds and removes the same structs as bpftool's two C headers do.
pub(super) fn ensure_same_changes(diff: &Value, headers: [&str; 2]) -> Result<()> {
    let names = |header: &str| -> BTreeSet<String> {
        let defined = header
            .lines()
            .filter_map(|line| Some(line.strip_prefix("struct ")?.split_once(" {")?.0));
        // bpftool numbers the types that share a name.
        let without_suffix = |name: &str| {
            name.rsplit_once("___")
                .filter(|(_, number)| number.parse::<u32>().is_ok())
                .map_or(name, |(stem, _)| stem)
                .to_owned()
        };
        defined.map(without_suffix).collect()
    };
    let [old, new] = headers.map(names);
    let theirs: BTreeSet<_> = old.symmetric_difference(&new).cloned().collect();
    let structs =
        items(&diff["items"]).filter(|item| item["kind"] == "struct" && item["sizes"].is_null());
    let ours = structs
        .flat_map(|item| [&item["name"], &item["changes"][0]["to"]])
        .filter_map(Value::as_str);
    // A second definition of a name can come or go too, which the headers' names do not show.
    let ours = ours.filter(|&name| !(old.contains(name) && new.contains(name)));
    let ours: BTreeSet<_> = ours.map(str::to_owned).collect();
    ensure!(
        !ours.is_empty() && ours == theirs,
        "only one has {:?}",
        ours.symmetric_difference(&theirs).collect::<Vec<_>>()
    );
    Ok(())
}
