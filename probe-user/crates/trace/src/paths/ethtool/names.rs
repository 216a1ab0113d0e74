//! The names of a driver's statistics, which `ETHTOOL_GSTATS` does not return with the values.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::decode::bytes::c_string;

/// `ETH_GSTRING_LEN`.
const NAME_LEN: usize = 32;
/// How long names are used for a reader that does not ask for them itself.
const CACHE_TIME: Duration = Duration::from_secs(60);
/// Containers' interfaces come and go, so the cache starts over at this size.
const MAX_CACHED_NAMES: usize = 200_000;

/// A network namespace, unless it is the tracer's own, and an interface's name in it.
pub type Interface = (Option<u64>, String);

#[derive(Debug, Default)]
pub struct Names {
    lists: HashMap<Interface, (Instant, Vec<String>)>,
    /// The number of names and lists added since the cache was last empty.
    added: usize,
}

impl Names {
    /// Notes the result of `ETHTOOL_GSTRINGS`.
    pub fn learn(&mut self, interface: Interface, strings: &[u8]) {
        if self.added > MAX_CACHED_NAMES {
            *self = Self::default();
        }
        let names: Vec<_> = strings.chunks_exact(NAME_LEN).map(c_string).collect();
        self.added += 1 + names.len();
        if let Some((_, earlier)) = self.lists.insert(interface, (Instant::now(), names)) {
            self.added -= 1 + earlier.len();
        }
    }

    /// Returns the interface's names if it has `count` of them.
    ///
    /// Most readers ask for the names before each read. For one that asked before the trace began,
    /// this asks the kernel, which it can do only in its own network namespace.
    pub fn of(&mut self, interface: &Interface, count: usize) -> Option<&[String]> {
        #[cfg(target_os = "linux")]
        let is_current = |(learned, names): &(Instant, Vec<String>)| {
            names.len() == count && learned.elapsed() < CACHE_TIME
        };
        #[cfg(target_os = "linux")]
        if let (None, name) = interface
            && !self.lists.get(interface).is_some_and(is_current)
            && let Ok(strings) = crate::sys::ethtool_stat_names(name)
        {
            self.learn(interface.clone(), &strings);
        }
        let (_, names) = self.lists.get(interface)?;
        (names.len() == count).then_some(names)
    }
}
