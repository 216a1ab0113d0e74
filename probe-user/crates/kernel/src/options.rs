//! Which build options a kernel has, by its config or its symbols.

use kcompat_releases::config::{ConfigOption, DEBUG_INFO_BTF};

use crate::{Kernel, source::BtfOrigin};

impl Kernel {
    /// Whether it was built with `feature`. A missing witness proves nothing, as it may have been inlined.
    pub fn has_option(&self, feature: ConfigOption) -> Option<bool> {
        if let Some(config) = self.config() {
            let old_name = match feature.name {
                // They were renamed in Linux 4.11.
                "KPROBE_EVENTS" => "KPROBE_EVENT",
                "UPROBE_EVENTS" => "UPROBE_EVENT",
                other => other,
            };
            return Some(config.is_enabled(feature.name) || config.is_enabled(old_name));
        }
        if feature == DEBUG_INFO_BTF && self.files().btf_origin == BtfOrigin::External {
            return Some(false);
        }
        self.has_function(feature.symbol?).then_some(true)
    }

    /// Whether it refuses a kprobe on a function that ftrace cannot hook.
    pub fn refuses_notrace_kprobes(&self) -> Option<bool> {
        match self.config() {
            Some(_) => Some(!self.allows_notrace_kprobes()),
            None => self.has_notrace_check().then_some(true),
        }
    }

    /// Whether the function of `kernel/trace/trace_kprobe.c` that refuses them is seen.
    pub fn has_notrace_check(&self) -> bool {
        let names = ["within_notrace_func", "__within_notrace_func"];
        names.iter().any(|name| self.has_function(name))
    }
}
