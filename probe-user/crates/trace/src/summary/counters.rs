//! Applies reads and resets to the series of every counter.
//!
//! The cost of a record depends on the counters that it names, and not on how many others exist.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    budget::Budget,
    incidents::{Fall, Log},
    series::{CounterGroup, Epochs, Series, is_per_process},
};
use crate::{
    paths::{Pool, ReadPath},
    recording::Read,
};

/// The number of series that keep points for a plot.
const MAX_PLOTS: usize = 2_000;

/// The approximate size of one series' entries in the indexes.
const INDEX_BYTES: usize = 48;

/// The ports of one host and read path that are addressed in one way: locally, or by LID.
///
/// A LID is not always known to be that of a local port. So a reset in one address space may have
/// cleared the counters of that name in the other.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct AddressSpace {
    host: String,
    read_path: String,
    is_by_lid: bool,
}

impl AddressSpace {
    fn new(host: &str, call: &Read<'_>, is_by_lid: bool) -> Self {
        Self {
            host: host.to_owned(),
            read_path: str::to_owned(&call.probe),
            is_by_lid,
        }
    }
}

/// The adapter that a call addresses.
#[derive(Debug, Eq, Hash, PartialEq)]
enum Node {
    Local(Option<String>),
    Lid(u16),
}

impl Node {
    fn new(call: &Read<'_>) -> Self {
        match call.remote_lid() {
            Some(lid) => Self::Lid(lid),
            None => Self::Local(call.counted_device().map(str::to_owned)),
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
struct SpaceId(usize);

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
struct NameId(usize);

/// The last reset of a counter that was made under another address.
#[derive(Debug, Default)]
struct ResetElsewhere {
    at: u64,
    /// The port that it addressed.
    owner: Option<Arc<str>>,
    /// When the last one was made whose local device is not known.
    unplaced_at: u64,
}

#[derive(Debug)]
struct Entry {
    group: CounterGroup,
    space: SpaceId,
    series: Vec<Series>,
}

#[derive(Debug)]
pub struct Counters {
    entries: Vec<Entry>,
    /// Indices into `entries`.
    by_group: HashMap<CounterGroup, usize>,
    /// The indices of the entries that a reset of a node may affect.
    by_node: HashMap<(SpaceId, Node), Vec<usize>>,
    /// The index of each series in its entry, by the entry's index and the series' name and id.
    series_indices: HashMap<(usize, NameId, Option<u64>), usize>,
    spaces: HashMap<AddressSpace, SpaceId>,
    names: HashMap<String, NameId>,
    /// A logical clock that advances whenever a reset may have been missed.
    clock: u64,
    resets_elsewhere: HashMap<(SpaceId, NameId), ResetElsewhere>,
    /// When a reset of any counter may last have been missed.
    interrupted_at: u64,
    /// The number of values that did not fit in the budgets.
    pub omitted: u64,
    pub falls: Log<Fall>,
    /// Local ports have their own, so that a sweep of the fabric cannot crowd them out. Neither can
    /// the queues of network interfaces, or an endless series of processes.
    local_budget: Budget,
    remote_budget: Budget,
    interface_budget: Budget,
    process_budget: Budget,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            by_group: HashMap::default(),
            by_node: HashMap::default(),
            series_indices: HashMap::default(),
            spaces: HashMap::default(),
            names: HashMap::default(),
            clock: 0,
            resets_elsewhere: HashMap::default(),
            interrupted_at: 0,
            omitted: 0,
            falls: Log::default(),
            local_budget: Budget(16 << 20),
            remote_budget: Budget(20 << 20),
            interface_budget: Budget(6 << 20),
            process_budget: Budget(6 << 20),
        }
    }
}

impl Counters {
    /// Discards the current interval of every series.
    pub fn end_intervals(&mut self) {
        self.clock += 1;
        self.interrupted_at = self.clock;
    }

    fn epochs(&self, space: SpaceId, name: NameId) -> Epochs {
        let reset = self.resets_elsewhere.get(&(space, name));
        Epochs {
            reset_elsewhere: reset.map_or(0, |reset| reset.at),
            reset_unplaced: reset.map_or(0, |reset| reset.unplaced_at),
            interrupted: self.interrupted_at,
        }
    }

    fn budget(&mut self, pool: Pool) -> &mut Budget {
        match pool {
            Pool::Local => &mut self.local_budget,
            Pool::Remote => &mut self.remote_budget,
            Pool::Interface => &mut self.interface_budget,
            Pool::Process => &mut self.process_budget,
        }
    }

    pub fn add_read(&mut self, host: &str, read: &Read<'_>) {
        if read.counters.is_empty() || read.is_of_unknown_device() {
            return;
        }
        let Some(entry) = self.find_or_add_entry(host, read) else {
            self.omitted += read.counters.len() as u64;
            return;
        };
        // A perf group can hold the same event twice.
        let may_repeat_names = read.counters.len() > 1 && is_per_process(read);
        let mut repeats = HashMap::<&str, u64>::default();
        for counter in &read.counters {
            let repeat = may_repeat_names.then(|| {
                let count = repeats.entry(&counter.name);
                *count.and_modify(|count| *count += 1).or_default()
            });
            let id = (counter.event_id.or(counter.id).or(counter.slot))
                .or(repeat.filter(|&count| count > 0));
            let Some((name, index)) = self.find_or_add_series(entry, &counter.name, id) else {
                self.omitted += 1;
                continue;
            };
            let epochs = self.epochs(self.entries[entry].space, name);
            let Entry {
                group,
                series,
                space,
            } = &mut self.entries[entry];
            // Only a port's counters never fall by themselves; other statistics can be levels.
            if let Some(earlier) = series[index].add_sample(read, counter, epochs)
                && ReadPath::named(&read.probe).is_some_and(|path| path.has_resets)
            {
                let reset = self.resets_elsewhere.get(&(*space, name));
                let reset = reset.filter(|reset| earlier.epoch < reset.at);
                self.falls.add_fall(Fall {
                    host: host.to_owned(),
                    owner: group.owner.clone(),
                    counter: counter.name.to_string(),
                    after_ns: earlier.time_ns,
                    before_ns: read.time_ns.unwrap_or(0),
                    from: earlier.value,
                    to: counter.value,
                    reset_elsewhere: reset
                        .and_then(|reset| Some(reset.owner.as_deref()?.to_owned())),
                });
            }
        }
    }

    /// Returns the index of the entry for `read`; `None` if a new one exceeds the budget.
    fn find_or_add_entry(&mut self, host: &str, read: &Read<'_>) -> Option<usize> {
        let group = CounterGroup::new(host, read);
        if let Some(&index) = self.by_group.get(&group) {
            return Some(index);
        }
        let bytes = 2 * (row_bytes(&group) + size_of::<CounterGroup>());
        if !self.budget(group.pool).try_spend(bytes) {
            return None;
        }
        let (index, new_space) = (self.entries.len(), SpaceId(self.spaces.len()));
        let space = AddressSpace::new(host, read, read.remote_lid().is_some());
        let space = *self.spaces.entry(space).or_insert(new_space);
        if group.pid.is_none() {
            let on_node = self.by_node.entry((space, Node::new(read))).or_default();
            on_node.push(index);
        }
        self.by_group.insert(group.clone(), index);
        self.entries.push(Entry {
            group,
            space,
            series: Vec::with_capacity(read.counters.len().min(32)),
        });
        Some(index)
    }

    /// Returns the name's id and the series' index in `entry`; `None` if a new series exceeds the
    /// budget.
    fn find_or_add_series(
        &mut self,
        entry: usize,
        name: &str,
        id: Option<u64>,
    ) -> Option<(NameId, usize)> {
        if let Some(&name_id) = self.names.get(name)
            && let Some(&index) = self.series_indices.get(&(entry, name_id, id))
        {
            return Some((name_id, index));
        }
        let group = &self.entries[entry].group;
        let bytes = row_bytes(group) + size_of::<Series>() + INDEX_BYTES + 2 * name.len();
        if !self.budget(group.pool).try_spend(bytes) {
            return None;
        }
        let new_name = NameId(self.names.len());
        let name_id = *self.names.entry(name.to_owned()).or_insert(new_name);
        let Entry { space, series, .. } = &mut self.entries[entry];
        let index = series.len();
        series.push(Series::new(name, id, self.series_indices.len() < MAX_PLOTS));
        self.series_indices.insert((entry, name_id, id), index);
        (self.resets_elsewhere.entry((*space, name_id))).or_default();
        Some((name_id, index))
    }

    /// Applies a reset. The values in its response are not used, because agents differ on whether
    /// they are from before or after the reset.
    pub fn add_reset(&mut self, host: &str, reset: &Read<'_>) {
        let is_unplaced = reset.is_of_unknown_device();
        // A counter that has not been read yet gets its series now, and keeps its count of resets.
        let cleared = reset.cleared.as_deref().unwrap_or_default();
        if !cleared.is_empty()
            && !is_unplaced
            && let Some(entry) = self.find_or_add_entry(host, reset)
        {
            for name in cleared {
                self.find_or_add_series(entry, name, None);
            }
        }
        // Whether each selected counter was confirmed as cleared.
        let mut selected = HashMap::default();
        for (names, is_cleared) in [(&reset.selected, false), (&reset.cleared, true)] {
            let known = (names.iter().flatten()).filter_map(|name| self.names.get(&**name));
            selected.extend(known.map(|&name| (name, is_cleared)));
        }
        let is_by_lid = reset.remote_lid().is_some();
        let owner = Arc::from(reset.owner());
        self.clock += 1;
        // A reset of an unknown device may have been of any local one.
        for is_other_by_lid in [!is_by_lid].into_iter().chain(is_unplaced.then_some(false)) {
            let Some(&other) = self
                .spaces
                .get(&AddressSpace::new(host, reset, is_other_by_lid))
            else {
                continue;
            };
            for &name in selected.keys() {
                if let Some(last) = self.resets_elsewhere.get_mut(&(other, name)) {
                    (last.at, last.owner) = (self.clock, Some(Arc::clone(&owner)));
                    if is_unplaced && !is_other_by_lid {
                        last.unplaced_at = self.clock;
                    }
                }
            }
        }

        let Some(&space) = self.spaces.get(&AddressSpace::new(host, reset, is_by_lid)) else {
            return;
        };
        let addressed = CounterGroup::new(host, reset);
        // PortSelect 0 and 255 stand for other ports.
        let is_wildcard = |port| matches!(port, None | Some(0 | 255));
        let on_node = self.by_node.get(&(space, Node::new(reset)));
        for &entry in on_node.into_iter().flatten() {
            let group = &self.entries[entry].group;
            if group.port != addressed.port
                && !is_wildcard(group.port)
                && !is_wildcard(addressed.port)
            {
                continue;
            }
            let is_addressed = group.owner == addressed.owner
                && (group.attribute == addressed.attribute || addressed.attribute.is_none());
            for (&name, &is_cleared) in &selected {
                let Some(&index) = self.series_indices.get(&(entry, name, None)) else {
                    continue;
                };
                let epoch = self.epochs(space, name).latest();
                let series = &mut self.entries[entry].series[index];
                if is_cleared && is_addressed {
                    series.add_reset(reset, epoch);
                } else {
                    series.end_interval();
                }
            }
        }
    }

    /// Returns every series that has been read, those of ports first.
    pub fn sorted(&self) -> Vec<(&CounterGroup, &Series)> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|&entry| (entry.group.pid.is_some(), &entry.group));
        (entries.into_iter())
            .flat_map(|entry| entry.series.iter().map(|series| (&entry.group, series)))
            .filter(|(_, series)| series.samples > 0)
            .collect()
    }
}

/// Returns roughly the bytes that one row of `group` takes, in memory and in the output.
fn row_bytes(group: &CounterGroup) -> usize {
    400 + 2 * (group.host.len() + group.owner.len() + group.probe.len())
}
