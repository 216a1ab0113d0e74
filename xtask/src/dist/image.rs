//! Writes a container image for several architectures, as an archive in the OCI image layout.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::packages::{self, SUMMARY, VERSION};
use crate::lab::Arch;
use crate::process::{LONG, Run};
use crate::{cache, files};

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
const BLOBS: &str = "blobs/sha256";

pub(super) struct Image {
    layout: TempDir,
    /// The descriptor of each architecture's manifest.
    manifests: Vec<Value>,
}

impl Image {
    pub(super) fn new() -> Result<Self> {
        let layout = cache::scratch()?;
        files::create_dir(&layout.path().join(BLOBS))?;
        Ok(Self {
            layout,
            manifests: Vec::new(),
        })
    }

    /// Adds the `usr` folder of `root` as the only layer for `arch`. The binary is static, so there
    /// is no base image.
    pub(super) fn add(&mut self, root: &Path, arch: Arch) -> Result<()> {
        let tar = self.layout.path().join("layer");
        packages::tar(root, &["usr"], &tar).capture(LONG)?;
        let platform = json!({"architecture": arch.name(), "os": "linux"});
        let mut config = platform.clone();
        config["rootfs"] =
            json!({"type": "layers", "diff_ids": [format!("sha256:{}", files::sha256(&tar)?)]});
        config["config"] = json!({
            "Entrypoint": ["/usr/bin/kcompat"],
            "Env": ["PATH=/usr/bin"],
            "Labels": {
                "org.opencontainers.image.description": SUMMARY,
                "org.opencontainers.image.version": VERSION,
            },
        });
        Command::new("gzip").arg("-1n").arg(&tar).capture(LONG)?;

        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.add_json(CONFIG, &config)?,
            "layers": [self.add_blob(LAYER, &tar.with_extension("gz"))?],
        });
        let mut descriptor = self.add_json(MANIFEST, &manifest)?;
        descriptor["platform"] = platform;
        self.manifests.push(descriptor);
        Ok(())
    }

    /// Writes the archive into `folder`, and returns its path.
    pub(super) fn write(self, folder: &Path) -> Result<PathBuf> {
        let index = |manifests: &[Value]| json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests});
        let mut tagged = self.add_json(INDEX, &index(&self.manifests))?;
        tagged["annotations"] = json!({"org.opencontainers.image.ref.name": VERSION});
        let layout = self.layout.path();
        files::write(&layout.join("index.json"), index(&[tagged]).to_string())?;
        files::write(
            &layout.join("oci-layout"),
            r#"{"imageLayoutVersion":"1.0.0"}"#,
        )?;

        let file = folder.join(format!("kcompat-{VERSION}-oci.tar"));
        packages::tar(layout, &["oci-layout", "index.json", "blobs"], &file).capture(LONG)?;
        Ok(file)
    }

    fn add_json(&self, media_type: &str, document: &Value) -> Result<Value> {
        let file = self.layout.path().join("document");
        files::write(&file, document.to_string())?;
        self.add_blob(media_type, &file)
    }

    /// Moves `file` among the blobs, and returns its descriptor.
    fn add_blob(&self, media_type: &str, file: &Path) -> Result<Value> {
        let (hash, size) = (files::sha256(file)?, file.metadata()?.len());
        files::rename(file, &self.layout.path().join(BLOBS).join(&hash))?;
        Ok(json!({"mediaType": media_type, "digest": format!("sha256:{hash}"), "size": size}))
    }
}
