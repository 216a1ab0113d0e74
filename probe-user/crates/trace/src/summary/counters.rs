//! Every counter's series, and what reads and resets do to them.
//!
//! A record costs as much as the counters that it names, however many others there are.

use foldhash::HashMap;

use super::{
    Budget,
    line::Line,
    series::{CounterGroup, Series},
};

/// How many series keep points for a plot.
const MAX_PLOTS: usize = 2_000;

/// What the indexes take for each series, roughly.
const INDEX_BYTES: usize = 48;

/// A probe's local ports on one host or, if `is_remote`, those that it asked for by LID.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Side {
    host: String,
    probe: String,
    is_remote: bool,
}

/// An adapter, as a reset addresses it.
#[derive(Debug, Eq, Hash, PartialEq)]
enum Node {
    Local(Option<String>),
    Lid(u32),
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
struct NameId(usize);

#[derive(Debug)]
struct Entry {
    bank: CounterGroup,
    side: usize,
    series: Vec<Series>,
}

#[derive(Debug)]
pub struct Counters {
    entries: Vec<Entry>,
    by_bank: HashMap<CounterGroup, usize>,
    /// The entries that a reset of a node may touch, by side.
    by_node: HashMap<(usize, Node), Vec<usize>>,
    /// The place of each series in its entry, by entry, name and id.
    places: HashMap<(usize, NameId, Option<u64>), usize>,
    sides: HashMap<Side, usize>,
    names: HashMap<String, NameId>,
    /// When each counter of a side may last have been reset under another address. A recording
    /// does not say which LID a local port has, so a reset on one side puts the other in doubt.
    doubted_at: HashMap<(usize, NameId), u64>,
    /// When a reset of any counter may last have gone unseen.
    interrupted_at: u64,
    /// Counts the events that end intervals.
    clock: u64,
    /// How many values were left out for want of room.
    pub left_out: u64,
    /// Processes come and go without end, and must not take the room of the ports.
    port_room: Budget,
    process_room: Budget,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            by_bank: HashMap::default(),
            by_node: HashMap::default(),
            places: HashMap::default(),
            sides: HashMap::default(),
            names: HashMap::default(),
            doubted_at: HashMap::default(),
            interrupted_at: 0,
            clock: 0,
            left_out: 0,
            port_room: Budget(38 << 20),
            process_room: Budget(8 << 20),
        }
    }
}

impl Side {
    fn new(host: &str, line: &Line<'_>, is_remote: bool) -> Self {
        Self {
            host: host.to_owned(),
            probe: line.probe.to_owned(),
            is_remote,
        }
    }
}

impl Node {
    fn new(line: &Line<'_>) -> Self {
        line.target_lid.map_or_else(
            || Self::Local(line.device.as_deref().map(str::to_owned)),
            Self::Lid,
        )
    }
}

impl Counters {
    /// Ends every open interval.
    pub fn interrupt(&mut self) {
        self.clock += 1;
        self.interrupted_at = self.clock;
    }

    /// An interval counts only if this is the same at both of its ends.
    fn epoch(&self, side: usize, name: NameId) -> u64 {
        let doubted_at = self.doubted_at.get(&(side, name)).copied();
        doubted_at.unwrap_or(0).max(self.interrupted_at)
    }

    fn take_room(&mut self, is_per_process: bool, bytes: usize) -> bool {
        if is_per_process {
            self.process_room.take(bytes)
        } else {
            self.port_room.take(bytes)
        }
    }

    pub fn read(&mut self, host: &str, line: &Line<'_>) {
        if line.counters.is_empty() {
            return;
        }
        let Some(entry) = self.entry(host, line) else {
            self.left_out += line.counters.len() as u64;
            return;
        };
        let may_repeat = line.is_per_process() && line.counters.len() > 1;
        let mut seen = HashMap::<&str, u64>::default();
        for value in &line.counters {
            // A group can have one event twice.
            let repeat = may_repeat.then(|| {
                *seen
                    .entry(&value.name)
                    .and_modify(|count| *count += 1)
                    .or_default()
            });
            let id = (value.id.or(value.slot)).or(repeat.filter(|&count| count > 0));
            match self.series(entry, &value.name, id) {
                Some((name, place)) => {
                    let epoch = self.epoch(self.entries[entry].side, name);
                    self.entries[entry].series[place].add(line, value, epoch);
                }
                None => self.left_out += 1,
            }
        }
    }

    /// The index of the line's bank, which is added if there is room.
    fn entry(&mut self, host: &str, line: &Line<'_>) -> Option<usize> {
        let bank = CounterGroup::new(host, line);
        if let Some(&known) = self.by_bank.get(&bank) {
            return Some(known);
        }
        if !self.take_room(
            bank.pid.is_some(),
            2 * (cost(&bank) + size_of::<CounterGroup>()),
        ) {
            return None;
        }
        let (index, sides) = (self.entries.len(), self.sides.len());
        let side = Side::new(host, line, line.target_lid.is_some());
        let side = *self.sides.entry(side).or_insert(sides);
        if bank.pid.is_none() {
            let on_node = self.by_node.entry((side, Node::new(line))).or_default();
            on_node.push(index);
        }
        self.by_bank.insert(bank.clone(), index);
        self.entries.push(Entry {
            bank,
            side,
            series: Vec::with_capacity(line.counters.len().min(32)),
        });
        Some(index)
    }

    /// The place of a counter's series in `entry`, which is added if there is room.
    fn series(&mut self, entry: usize, name: &str, id: Option<u64>) -> Option<(NameId, usize)> {
        let known = self.names.get(name).copied();
        if let Some(name) = known
            && let Some(&place) = self.places.get(&(entry, name, id))
        {
            return Some((name, place));
        }
        let bank = &self.entries[entry].bank;
        let bytes = cost(bank) + size_of::<Series>() + INDEX_BYTES + 2 * name.len();
        if !self.take_room(bank.pid.is_some(), bytes) {
            return None;
        }
        let name_id = known.unwrap_or(NameId(self.names.len()));
        if known.is_none() {
            self.names.insert(name.to_owned(), name_id);
        }
        let Entry { side, series, .. } = &mut self.entries[entry];
        series.push(Series::new(name, id, self.places.len() < MAX_PLOTS));
        self.places.insert((entry, name_id, id), series.len() - 1);
        self.doubted_at.entry((*side, name_id)).or_default();
        Some((name_id, series.len() - 1))
    }

    /// The values in a reset's answer are not used: agents differ on whether they are from before it.
    pub fn reset(&mut self, host: &str, line: &Line<'_>) {
        // Whether each counter that it names was cleared.
        let mut touched = HashMap::default();
        for (list, is_cleared) in [(&line.selected, false), (&line.cleared, true)] {
            let known = list
                .iter()
                .flatten()
                .filter_map(|name| self.names.get(&**name));
            touched.extend(known.map(|&name| (name, is_cleared)));
        }
        let is_remote = line.target_lid.is_some();
        self.clock += 1;
        if let Some(&other) = self.sides.get(&Side::new(host, line, !is_remote)) {
            for &name in touched.keys() {
                (self.doubted_at.entry((other, name))).and_modify(|time| *time = self.clock);
            }
        }

        let Some(&side) = self.sides.get(&Side::new(host, line, is_remote)) else {
            return;
        };
        let target = CounterGroup::new(host, line);
        // Port 0 or 255 stands for others.
        let is_vague = |port| matches!(port, None | Some(0 | 255));
        let on_node = self.by_node.get(&(side, Node::new(line)));
        for &entry in on_node.into_iter().flatten() {
            let bank = &self.entries[entry].bank;
            if bank.port != target.port && !is_vague(bank.port) && !is_vague(target.port) {
                continue;
            }
            let is_same = bank.owner == target.owner
                && (bank.attribute == target.attribute || target.attribute.is_none());
            for (&name, &is_cleared) in &touched {
                let epoch = self.epoch(side, name);
                match self.places.get(&(entry, name, None)) {
                    Some(&place) if is_cleared && is_same => {
                        self.entries[entry].series[place].reset(line, epoch);
                    }
                    Some(&place) => self.entries[entry].series[place].forget(),
                    None => {}
                }
            }
        }
    }

    /// By host and owner, and those of one owner in the order in which they were first read.
    pub fn sorted(&self) -> Vec<(&CounterGroup, &Series)> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|&entry| (entry.bank.pid.is_some(), &entry.bank));
        let all = entries.into_iter();
        all.flat_map(|entry| entry.series.iter().map(|series| (&entry.bank, series)))
            .collect()
    }
}

/// The bytes that a row of `bank` takes, in memory and in the output.
fn cost(bank: &CounterGroup) -> usize {
    400 + 2 * (bank.host.len() + bank.owner.len() + bank.probe.len())
}
