//! The record of hooks that are not attached, and whether calls go unseen because of that.

use kcompat_report::{Code, Finding};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How kcompat 0.1 began the warning that was its only sign of missing umad hooks.
const OLD_UMAD_WARNING: &str = "perfquery and other umad clients are not seen";

/// Why a read path, or some of its hooks, are not attached. It holds until the read path's next
/// `attach` or `skip`.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(from = "StoredSkip")]
pub struct Skip {
    /// The read path.
    pub probe: String,
    pub time_ns: u64,
    pub findings: Vec<Finding>,
    /// Whether calls go unseen on a host that has RDMA modules.
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<bool>,
    /// The messages of the findings, which are all that is read back of them.
    #[serde(skip)]
    pub reason: String,
}

impl Skip {
    pub fn new(probe: &str, time_ns: u64, findings: Vec<Finding>, is_gap: bool) -> Self {
        Self {
            probe: probe.to_owned(),
            time_ns,
            reason: join(findings.iter().map(|finding| &finding.message)),
            findings,
            gap: Some(is_gap),
        }
    }

    /// Whether calls go unseen on a host that has RDMA modules.
    pub fn is_gap(&self) -> bool {
        self.gap == Some(true)
    }

    /// Returns the gap that the `warnings` of an early recording's `start` line show.
    pub(super) fn from_warnings(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Warnings {
            time_ns: u64,
            warnings: Vec<StoredFinding>,
        }

        let Warnings {
            time_ns,
            mut warnings,
        } = serde_json::from_slice(line).ok()?;
        warnings.retain(|warning| warning.message.starts_with(OLD_UMAD_WARNING));
        let stored = StoredSkip {
            probe: "mad".to_owned(),
            time_ns,
            findings: warnings,
            gap: Some(true),
        };
        (!stored.findings.is_empty()).then(|| stored.into())
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct StoredSkip {
    probe: String,
    time_ns: u64,
    findings: Vec<StoredFinding>,
    gap: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct StoredFinding {
    code: String,
    message: String,
}

impl From<StoredSkip> for Skip {
    fn from(stored: StoredSkip) -> Self {
        // Early recordings have no `gap`. In them, these findings mean a host without RDMA.
        let absent = [Code::ModuleNotLoaded, Code::ConfigMissing].map(Code::name);
        let has_modules = stored
            .findings
            .iter()
            .all(|finding| !absent.contains(&&*finding.code));
        Self {
            gap: stored.gap.or(Some(has_modules)),
            reason: join(stored.findings.iter().map(|finding| &finding.message)),
            probe: stored.probe,
            time_ns: stored.time_ns,
            findings: Vec::new(),
        }
    }
}

fn join<'a>(messages: impl Iterator<Item = &'a String>) -> String {
    Vec::from_iter(messages.map(String::as_str)).join("; ")
}
