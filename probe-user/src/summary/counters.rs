//! Every counter's series, and what reads and resets do to them.

use foldhash::HashMap;

use super::{
    Budget,
    line::Line,
    series::{Bank, Series},
};

/// How many series keep points for a plot.
const MOST_PLOTS: usize = 2_000;

#[derive(Debug)]
pub struct Counters {
    pub banks: HashMap<Bank, Vec<Series>>,
    /// How many values were left out for want of room.
    pub left_out: u64,
    /// Processes come and go without end, and must not take the room of the ports.
    port_room: Budget,
    process_room: Budget,
    count: usize,
    /// It changes whenever a reset may have gone unseen.
    epoch: u64,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            banks: HashMap::default(),
            left_out: 0,
            port_room: Budget(36 << 20),
            process_room: Budget(8 << 20),
            count: 0,
            epoch: 0,
        }
    }
}

impl Counters {
    /// Ends every open interval.
    pub fn interrupt(&mut self) {
        self.epoch += 1;
    }

    pub fn read(&mut self, host: &str, line: &Line<'_>) {
        if line.counters.is_empty() {
            return;
        }
        let bank = Bank::new(host, line);
        let room = if bank.pid.is_some() {
            &mut self.process_room
        } else {
            &mut self.port_room
        };
        let cost = 400 + 2 * (bank.host.len() + bank.owner.len() + bank.probe.len());
        if !self.banks.contains_key(&bank) && !room.take(cost) {
            self.left_out += line.counters.len() as u64;
            return;
        }
        let all = self.banks.entry(bank).or_default();
        let (mut next, mut seen) = (0, HashMap::<&str, u64>::default());
        for value in &line.counters {
            // A group can have one event twice.
            let repeat = (&*line.probe == "perf" && line.counters.len() > 1).then(|| {
                *seen
                    .entry(&value.name)
                    .and_modify(|count| *count += 1)
                    .or_default()
            });
            let id = value
                .id
                .or(value.slot)
                .or(repeat.filter(|&count| count > 0));
            // Counters mostly come in the order in which they came before.
            let mut order = (next..all.len()).chain(0..next);
            let index = order
                .find(|&index| all[index].id == id && all[index].name == *value.name)
                .unwrap_or(all.len());
            if index == all.len() {
                if !room.take(cost + size_of::<Series>() + 2 * value.name.len()) {
                    self.left_out += 1;
                    continue;
                }
                all.push(Series::new(&value.name, id, self.count < MOST_PLOTS));
                self.count += 1;
            }
            all[index].add(line, value, self.epoch);
            next = index + 1;
        }
    }

    /// The values in a reset's answer are not used: agents differ on whether they are from before it.
    pub fn reset(&mut self, host: &str, line: &Line<'_>) {
        let target = Bank::new(host, line);
        let names = |list: &Option<Vec<super::line::Word<'_>>>, name: &str| {
            list.iter().flatten().any(|one| **one == *name)
        };
        let is_lid = |bank: &Bank| bank.owner.starts_with("LID ");
        // A recording does not say which LID a local port has, and port 0 or 255 stands for others.
        let is_vague = matches!(line.port_select, Some(0 | 255));
        for (bank, all) in self
            .banks
            .iter_mut()
            .filter(|(bank, _)| bank.host == host && bank.probe == target.probe)
        {
            let may_be_same =
                bank.owner == target.owner || is_lid(bank) != is_lid(&target) || is_vague;
            for series in all.iter_mut().filter(|_| may_be_same) {
                let is_cleared = names(&line.cleared, &series.name);
                let is_same = bank.owner == target.owner
                    && (bank.attribute == target.attribute || target.attribute.is_none());
                if is_cleared && is_same {
                    series.reset(line, self.epoch);
                } else if is_cleared || names(&line.selected, &series.name) {
                    series.forget();
                }
            }
        }
    }
}
