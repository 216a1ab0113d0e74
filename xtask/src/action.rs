//! Reads and lints the GitHub Action in `action.yml`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::process::{LONG, Run, SHORT};
use crate::{cache, files, system, workspace};

const ACTIONLINT_VERSION: &str = "1.7.12";
const YAML_TO_JSON: &str =
    "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)";

/// Returns the action's definition.
pub fn definition() -> Result<Value> {
    system::require(&["python3-yaml"])?;
    let text = Command::new("/usr/bin/python3")
        .args(["-c", YAML_TO_JSON])
        .arg(workspace::root().join("action.yml"))
        .capture(SHORT)?;
    Ok(serde_json::from_str(&text)?)
}

/// Runs actionlint on the example workflow, which uses the action, and on the action's own steps.
/// It checks the steps only of workflows, so they are put into one.
pub(crate) fn lint() -> Result<()> {
    let (action, scratch) = (definition()?, cache::scratch()?);
    let workflows = scratch.path().join(".github/workflows");
    files::create_dir(&workflows)?;
    files::create_dir(&scratch.path().join(".git"))?;
    let root = workspace::root();
    files::copy(&root.join("action.yml"), &scratch.path().join("action.yml"))?;
    let example = files::read_text(&root.join("examples/workflow.yml"))?;
    files::write(
        &workflows.join("example.yml"),
        example.replace("OWNER/kcompat@COMMIT", "./"),
    )?;

    let mut inputs = action["inputs"].clone();
    for input in inputs
        .as_object_mut()
        .context("the action has no inputs")?
        .values_mut()
    {
        input["type"] = json!("string");
    }
    let steps = json!({
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"steps": {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}},
    });
    files::write(
        &workflows.join("steps.yml"),
        serde_json::to_vec_pretty(&steps)?,
    )?;
    Command::new(actionlint()?)
        .current_dir(scratch.path())
        .run(SHORT)
}

/// Debian 12 has no package of it.
fn actionlint() -> Result<PathBuf> {
    system::program("actionlint").or_else(|_| {
        let micromamba = system::program("micromamba")
            .context("install actionlint, or micromamba, which then installs it")?;
        let folder = cache::entry(
            &format!("tools/actionlint-{ACTIONLINT_VERSION}"),
            |folder| {
                Command::new(micromamba)
                    .args(["create", "--yes", "--channel", "conda-forge", "--prefix"])
                    .arg(folder.join("env"))
                    .arg(format!("actionlint={ACTIONLINT_VERSION}"))
                    .capture(LONG)
                    .map(drop)
            },
        )?;
        Ok(folder.join("env/bin/actionlint"))
    })
}
