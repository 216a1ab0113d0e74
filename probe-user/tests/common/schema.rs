//! Validates documents against the published JSON schemas, with an independent validator.

use std::{fs, path::PathBuf};

use serde_json::Value;

pub fn path(name: &str) -> PathBuf {
    super::root().join(format!("docs/schema/{name}.json"))
}

/// Asserts that each of `documents` is valid against the schema `name`.
#[track_caller]
pub fn check(name: &str, documents: &[Value]) {
    check_against(&fs::read(path(name)).unwrap(), documents);
}

#[track_caller]
pub fn check_against(schema: &[u8], documents: &[Value]) {
    assert!(!documents.is_empty(), "there is no document to validate");
    let schema = serde_json::from_slice(schema).unwrap();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:schema", schema).unwrap();
    let index = compiler.compile("urn:schema", &mut schemas).unwrap();
    for document in documents {
        if let Err(error) = schemas.validate(document, index) {
            panic!("{error:#}\nin {:.1000}", document.to_string());
        }
    }
}
