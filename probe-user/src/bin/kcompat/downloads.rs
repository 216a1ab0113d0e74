//! The client that downloads named kernels, with its progress bars and warnings.

use std::sync::Arc;

use anyhow::Result;
use kcompat_distro::{Client, Settings, Tracker};
use kcompat_kernel::Cache;
use kcompat_report::escape_controls;

use crate::{args::Network, console, progress::Progress};

pub fn client(network: Network) -> Result<Arc<Client>> {
    let settings = Settings {
        is_offline: network.offline,
        refreshes: network.refresh,
        on_progress,
    };
    Client::new(Cache::from_env(), settings).map(Arc::new)
}

/// Prints the client's warnings, and returns them.
pub fn report_warnings(client: &Client) -> Vec<String> {
    let warnings = client.take_warnings();
    for warning in &warnings {
        console::warning(warning);
    }
    warnings
}

fn on_progress(name: &str, size: Option<u64>) -> Tracker {
    let name = escape_controls(name).to_string();
    let progress = match size {
        Some(size) => Progress::of_bytes(name, size),
        None => Progress::unmeasured(name),
    };
    Box::new(move |len| progress.bar().set_position(len))
}
