//! Finds out which config options a kernel was built with, from its config or else from its symbols.

use kcompat_releases::{
    config::{ConfigOption, DEBUG_INFO_BTF},
    renamed_options::former_name,
};

use super::{Kernel, files::BtfOrigin};

impl Kernel {
    /// Whether the kernel was built with `option`, or `None` if the evidence does not show that.
    /// The absence of the option's symbol proves nothing, as the function may have been inlined.
    pub fn has_option(&self, option: ConfigOption) -> Option<bool> {
        if let Some(config) = self.config() {
            let mut names = [option.name].into_iter().chain(former_name(option.name));
            return Some(names.any(|name| config.is_enabled(name)));
        }
        if option == DEBUG_INFO_BTF && self.files.btf_origin == BtfOrigin::External {
            return Some(false);
        }
        self.has_function(option.symbol).then_some(true)
    }

    /// Whether the kernel refuses a kprobe on a function that ftrace cannot hook. See
    /// `within_notrace_func` in `kernel/trace/trace_kprobe.c`.
    pub fn refuses_notrace_kprobes(&self) -> Option<bool> {
        match self.config() {
            Some(config) => Some(
                config.is_enabled("DYNAMIC_FTRACE")
                    && !config.is_enabled("KPROBE_EVENTS_ON_NOTRACE"),
            ),
            None => self.has_notrace_check().then_some(true),
        }
    }

    /// Whether the kernel is seen to have the function that refuses such kprobes.
    pub fn has_notrace_check(&self) -> bool {
        self.has_function("within_notrace_func") || self.has_function("__within_notrace_func")
    }
}
