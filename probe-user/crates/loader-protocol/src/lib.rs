//! The messages between kcompat and the loader that runs in its guests.
//!
//! The host runs `kcompat-loader OBJECT REQUEST`, where `REQUEST` is a file with a [`Request`] in
//! JSON. The loader prints one [`Event`] on each line. It announces each [`Step`] before taking it,
//! so the host knows which program was at work if the guest hangs or panics.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The library that opens, relocates and loads the object.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Library {
    Libbpf,
    Aya,
}

/// What to try with one object. The object's globals already have their values.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Request {
    pub library: Library,
    /// Programs that are not listed are not loaded.
    pub trials: Vec<Trial>,
    /// `max_entries` by the name of the map, in place of the object's.
    pub map_sizes: BTreeMap<String, u32>,
    /// Whether to load the programs together first. Each is loaded alone if that fails.
    pub tries_together: bool,
    /// Whether a refusal has the verifier's whole log, and not just its end.
    pub keeps_whole_log: bool,
}

/// One program on one attach target.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Trial {
    pub program: String,
    /// Written as in a section's name, such as `vfs_read` or `sched/sched_switch`.
    pub target: Option<String>,
    /// Whether to attach the program once it is loaded.
    pub attaches: bool,
    /// The struct_ops maps to create, which loads their other programs too.
    pub struct_ops: Vec<String>,
}

/// One line of the loader's output. A `usize` is an index into [`Request::trials`].
#[derive(Debug, Deserialize, Serialize)]
pub enum Event {
    Started(Step),
    /// The programs do not load together, so each is tried alone.
    RefusedTogether(Refusal),
    Finished(usize, Outcome),
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Step {
    /// Whatever is done for several programs at once.
    LoadTogether,
    Load(usize),
    /// Attaching a program, and detaching it again.
    Attach(usize),
}

/// How a trial ended.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Outcome {
    Loaded {
        /// How many instructions the verifier processed, if the kernel tells.
        instructions: Option<u32>,
        is_attached: bool,
    },
    Refused(Refusal),
}

/// Why the library or the kernel refused.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Refusal {
    pub stage: Stage,
    pub errno: Option<i32>,
    /// The program that the verifier refused. It may be another of the same struct_ops map.
    pub program: Option<String>,
    /// The library's warnings and errors, in order.
    pub messages: Vec<String>,
    /// The verifier's log, or its end. Empty if the verifier did not run.
    pub log: String,
}

impl Refusal {
    /// Whether it is due to the guest's memory or the loader's buffers, and not to the program.
    pub fn is_for_lack_of_room(&self) -> bool {
        self.errno == Some(errno::ENOMEM)
            || (self.stage == Stage::Verifier && self.errno == Some(errno::ENOSPC))
    }
}

/// How far a trial got.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Stage {
    /// Parsing the object.
    Open,
    /// Resolving external symbols and CO-RE relocations, and loading the object's BTF.
    Relocation,
    Maps,
    /// Finding the attach target in the kernel's BTF.
    Target,
    Verifier,
    Attach,
}

/// The values of [`Refusal::errno`] that mean something particular. They are Linux's on amd64 and
/// arm64, whatever the host is.
pub mod errno {
    /// From the verifier: the program is too complex.
    pub const E2BIG: i32 = 7;
    pub const ENOMEM: i32 = 12;
    /// From the verifier: its log does not fit in the buffer.
    pub const ENOSPC: i32 = 28;
}

/// Returns the count in the verifier's closing line, `processed 25 insns (limit 1000000) ...`.
pub fn processed_instructions(log: &str) -> Option<u32> {
    let rest = log
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("processed "))?;
    rest.split(' ').next()?.parse().ok()
}
