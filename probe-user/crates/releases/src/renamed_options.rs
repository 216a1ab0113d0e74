//! Kconfig options that had another name in older releases.

/// Returns the earlier name of `option`. Both are without `CONFIG_`.
pub fn former_name(option: &str) -> Option<&'static str> {
    match option {
        // Renamed in Linux 4.11, in kernel/trace/Kconfig.
        "KPROBE_EVENTS" => Some("KPROBE_EVENT"),
        "UPROBE_EVENTS" => Some("UPROBE_EVENT"),
        _ => None,
    }
}
