//! Installs kubernetes-validate, which checks manifests against the schemas of Kubernetes' API.

use std::process::Command;

use anyhow::Result;

use crate::process::{LONG, Run};
use crate::{cache, system};

/// Its version is that of the newest Kubernetes whose schema it has.
const VERSION: &str = "1.37.0";

/// Returns the command that runs the validator. Debian has no package of it.
pub fn validator() -> Result<Command> {
    let folder = cache::entry(
        &format!("programs/kubernetes-validate-{VERSION}"),
        |folder| {
            system::require(&["python3-pip"])?;
            Command::new("/usr/bin/python3")
                .args(["-m", "pip", "install", "--only-binary=:all:", "--target"])
                .arg(folder)
                .arg(format!("kubernetes-validate=={VERSION}"))
                .capture(LONG)
                .map(drop)
        },
    )?;
    let mut command = Command::new(folder.join("bin/kubernetes-validate"));
    command.env("PYTHONPATH", folder);
    Ok(command)
}
