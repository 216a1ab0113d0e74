//! The user's choice of what to record.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::read::Read;

/// The calls to record. A call must pass every list, and an empty list passes every call.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct Filter {
    pub pids: Vec<u32>,
    pub comms: Vec<String>,
    pub devices: Vec<String>,
    /// The read paths that were named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<String>,
    /// The kinds of call that are written. The others are still traced, for the metrics.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Kind>")]
    pub only: Vec<String>,
}

/// A kind of call, for [`Filter::only`].
#[derive(Clone, Copy, Debug, IntoStaticStr, JsonSchema, VariantArray)]
#[schemars(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Reads,
    Resets,
    /// Reads and resets that failed.
    Errors,
}

impl Kind {
    /// Returns the name of each kind.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::VARIANTS.iter().map(Into::into)
    }
}

impl Filter {
    /// Whether `call` is of a kind that is written.
    pub fn keeps(&self, call: &Read<'_>) -> bool {
        let has = |kind: Kind| self.only.iter().any(|name| name == <&str>::from(kind));
        self.only.is_empty()
            || has(if call.is_reset() {
                Kind::Resets
            } else {
                Kind::Reads
            })
            || (call.error.is_some() && has(Kind::Errors))
    }

    pub(crate) fn keeps_only_resets(&self) -> bool {
        !self.only.is_empty()
            && self
                .only
                .iter()
                .all(|name| name == <&str>::from(Kind::Resets))
    }

    /// Whether `--pid`, `--comm` or `--device` is in use.
    pub fn selects_calls(&self) -> bool {
        !(self.pids.is_empty() && self.comms.is_empty() && self.devices.is_empty())
    }
}

/// The flags that give this filter.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pids: Vec<_> = self.pids.iter().map(u32::to_string).collect();
        let lists = [
            ("probe", &self.probes),
            ("pid", &pids),
            ("comm", &self.comms),
            ("device", &self.devices),
            ("only", &self.only),
        ];
        let used = lists.iter().filter(|(_, values)| !values.is_empty());
        let flags: Vec<_> = used
            .map(|(flag, values)| format!("--{flag} {}", values.join(",")))
            .collect();
        f.write_str(&flags.join(" "))
    }
}
