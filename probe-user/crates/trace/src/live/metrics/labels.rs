//! The labels of the metrics. One that does not apply to a call is empty.

use std::borrow::Cow;

use kcompat_report::escape_controls;

use crate::recording::{Process, Read};

/// Whose counters they are. A remote port has no `device`, and only it has `target_lid` and
/// `carrier`.
pub const PLACE: [&str; 4] = ["device", "port", "target_lid", "carrier"];
/// Who made the call. A command line can hold secrets, and is never a label.
pub const CALLER: [&str; 6] = ["comm", "uid", "unit", "container_id", "pod_uid", "job_id"];

/// The label values of one call.
pub struct CallLabels<'a> {
    pub via: &'a str,
    place: [Cow<'a, str>; PLACE.len()],
    caller: [Cow<'a, str>; CALLER.len()],
}

impl<'a> CallLabels<'a> {
    pub fn new(call: &'a Read<'_>) -> Self {
        let text = |text: Option<&'a str>| escape_controls(text.unwrap_or_default());
        let process = call.process.as_deref();
        let of_process = |field: fn(&Process) -> &Option<String>| {
            text(process.and_then(|process| field(process).as_deref()))
        };
        Self {
            via: call.via.as_deref().unwrap_or_default(),
            place: [
                text(call.counted_device()),
                number(call.counted_port()).into(),
                number(call.remote_lid()).into(),
                escape_controls(&call.carrier().unwrap_or_default())
                    .into_owned()
                    .into(),
            ],
            caller: [
                text(call.comm.as_deref()),
                number(process.and_then(|process| process.uid)).into(),
                of_process(|process| &process.unit),
                of_process(|process| &process.container_id),
                of_process(|process| &process.pod_uid),
                of_process(|process| &process.job_id),
            ],
        }
    }

    /// Returns the values of [`PLACE`].
    pub fn place(&self) -> [&str; PLACE.len()] {
        self.place.each_ref().map(|value| &**value)
    }

    /// Returns the values of [`CALLER`].
    pub fn caller(&self) -> [&str; CALLER.len()] {
        self.caller.each_ref().map(|value| &**value)
    }
}

pub fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
