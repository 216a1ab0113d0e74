//! What every JSON document has in common.

use std::io::Write;

use anyhow::Result;
use kcompat_kernel::{Identity, Kernel};
use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::{Serialize, Serializer};

/// The version of the JSON schemas.
const SCHEMA_VERSION: u32 = 1;

/// A kernel of the run.
#[derive(JsonSchema, Serialize)]
pub struct KernelEntry<'a> {
    /// Unique in the run.
    label: &'a str,
    /// A hash of the vmlinux's BTF.
    id: String,
    /// The path that it was read from, the name of its build, `host`, or `bundled:` and its label.
    source: &'a str,
    #[serde(flatten)]
    identity: &'a Identity,
}

impl<'a> From<&'a Kernel> for KernelEntry<'a> {
    fn from(kernel: &'a Kernel) -> Self {
        Self {
            label: kernel.label(),
            id: kernel.id().to_string(),
            source: &kernel.files().source,
            identity: kernel.identity(),
        }
    }
}

/// The result of one command.
#[derive(JsonSchema, Serialize)]
pub struct Document<Entry, Body, Errors = Vec<String>> {
    /// The version of the document's schema.
    schema: u32,
    kernels: Vec<Entry>,
    #[serde(flatten)]
    body: Body,
    /// The inputs that could not be read. If there are any, the exit status is 2.
    errors: Errors,
}

/// Returns a JSON document with an `Entry` for each of `kernels`, and the fields of `body`.
pub fn render<'a, Entry: From<&'a Kernel> + Serialize>(
    kernels: &'a [Kernel],
    body: impl Serialize,
    errors: &[String],
) -> Result<String> {
    render_entries(kernels.iter().map(Entry::from), body, errors)
}

/// Like [`render`], for kernels that have not been opened.
pub fn render_entries(
    kernels: impl Iterator<Item = impl Serialize>,
    body: impl Serialize,
    errors: &[String],
) -> Result<String> {
    let document = Document {
        schema: SCHEMA_VERSION,
        kernels: kernels.collect(),
        body,
        errors: errors.to_vec(),
    };
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

/// Like [`render`], for a `body` that does its work as it is written. `errors` is called after that.
pub fn write(
    mut output: &mut dyn Write,
    kernels: &[Kernel],
    body: impl Serialize,
    errors: &dyn Fn() -> Vec<String>,
) -> Result<()> {
    struct Deferred<'a>(&'a dyn Fn() -> Vec<String>);

    impl Serialize for Deferred<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            self.0().serialize(serializer)
        }
    }

    let document = Document {
        schema: SCHEMA_VERSION,
        kernels: kernels.iter().map(KernelEntry::from).collect(),
        body,
        errors: Deferred(errors),
    };
    let mut buffered = std::io::BufWriter::new(&mut output);
    serde_json::to_writer_pretty(&mut buffered, &document).map_err(std::io::Error::from)?;
    writeln!(buffered)?;
    Ok(buffered.flush()?)
}

/// Returns the JSON Schema of `T` as it is serialized.
pub fn schema<T: JsonSchema>() -> Schema {
    SchemaSettings::default()
        .for_serialize()
        .into_generator()
        .into_root_schema_for::<T>()
}
