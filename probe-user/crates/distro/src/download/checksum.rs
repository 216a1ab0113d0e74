//! The checksums that indexes give for their files.

use std::{
    fmt::Write as _,
    fs::File,
    io::{self, BufRead as _, BufReader, Seek as _},
};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};

/// `sha256:DIGEST`, or `sha512:DIGEST` as openSUSE has.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Checksum(String);

impl Checksum {
    pub fn new(algorithm: &str, digest: &str) -> Result<Self> {
        let len = match algorithm {
            "sha256" => 64,
            "sha512" => 128,
            _ => bail!("its checksum is `{algorithm}`, and only SHA-256 and SHA-512 are trusted"),
        };
        ensure!(
            digest.len() == len && digest.bytes().all(|digit| digit.is_ascii_hexdigit()),
            "its {algorithm} is missing or damaged"
        );
        Ok(Self(format!("{algorithm}:{}", digest.to_lowercase())))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn digest(&self) -> &str {
        self.0.rsplit(':').next().unwrap_or_default()
    }

    /// Fails unless `file` has this checksum. The file is left at its start.
    pub fn verify(&self, file: &mut File) -> Result<()> {
        let (algorithm, found) = if self.0.starts_with("sha512") {
            ("SHA-512", hash::<Sha512>(file)?)
        } else {
            ("SHA-256", hash::<Sha256>(file)?)
        };
        ensure!(
            found == self.digest(),
            "the checksum is wrong: its {algorithm} hash is {found}, and the index says {}",
            self.digest()
        );
        Ok(())
    }
}

fn hash<D: Digest>(file: &mut File) -> io::Result<String> {
    file.rewind()?;
    let (mut input, mut hasher) = (BufReader::with_capacity(1 << 18, &mut *file), D::new());
    while let chunk @ [_, ..] = input.fill_buf()? {
        let len = chunk.len();
        hasher.update(chunk);
        input.consume(len);
    }
    file.rewind()?;
    let mut digits = String::new();
    for byte in hasher.finalize() {
        let _ = write!(digits, "{byte:02x}");
    }
    Ok(digits)
}
