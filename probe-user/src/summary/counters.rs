//! Every counter's series, and what reads and resets do to them.

use foldhash::HashMap;

use super::{
    Budget,
    line::{Line, Word},
    series::{Bank, Series},
};

/// How many series keep points for a plot.
const MOST_PLOTS: usize = 2_000;

/// The host, the process whose counters they are, and the LID that they were asked for by.
type Address = (String, Option<u32>, Option<u32>);

#[derive(Debug)]
pub struct Counters {
    /// So that a reset finds what it touches without a search.
    pub banks: HashMap<Address, Vec<(Bank, Vec<Series>)>>,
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
        let address = (host.to_owned(), bank.pid, line.target_lid);
        let room = if bank.pid.is_some() {
            &mut self.process_room
        } else {
            &mut self.port_room
        };
        let cost = 400 + 2 * (bank.host.len() + bank.owner.len() + bank.probe.len());
        let known = self
            .banks
            .get(&address)
            .and_then(|all| all.iter().position(|(other, _)| *other == bank));
        if known.is_none() && !room.take(2 * cost) {
            self.left_out += line.counters.len() as u64;
            return;
        }
        let banks = self.banks.entry(address).or_default();
        let index = known.unwrap_or(banks.len());
        if known.is_none() {
            banks.reserve_exact(usize::from(banks.is_empty()));
            banks.push((bank, Vec::with_capacity(line.counters.len().min(32))));
        }
        let (all, mut next, mut seen) = (&mut banks[index].1, 0, HashMap::<&str, u64>::default());
        let may_repeat = line.is_per_process() && line.counters.len() > 1;
        for value in &line.counters {
            // A group can have one event twice.
            let repeat = may_repeat.then(|| {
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
        let (target, epoch) = (Bank::new(host, line), self.epoch);
        let names = |list: &Option<Vec<Word<'_>>>, name: &str| {
            list.iter().flatten().any(|one| **one == *name)
        };
        // Port 0 or 255 stands for others.
        let is_vague = |port| matches!(port, None | Some(0 | 255));
        let apply = |lid: Option<u32>, banks: &mut Vec<(Bank, Vec<Series>)>| {
            for (bank, all) in banks
                .iter_mut()
                .filter(|(bank, _)| bank.probe == target.probe)
            {
                let is_same = bank.owner == target.owner
                    && (bank.attribute == target.attribute || target.attribute.is_none());
                let is_same_node = lid.is_some() || bank.device == target.device;
                // A recording does not say which LID a local port has.
                let may_be_same = lid != line.target_lid
                    || (is_same_node
                        && (bank.port == target.port
                            || is_vague(bank.port)
                            || is_vague(target.port)));
                for series in all.iter_mut().filter(|_| may_be_same) {
                    let is_cleared = names(&line.cleared, &series.name);
                    if is_cleared && is_same {
                        series.reset(line, epoch);
                    } else if is_cleared || names(&line.selected, &series.name) {
                        series.forget();
                    }
                }
            }
        };
        if line.target_lid.is_none() {
            let own = self
                .banks
                .iter_mut()
                .filter(|((other, pid, _), _)| other == host && pid.is_none());
            return own.for_each(|(&(.., lid), banks)| apply(lid, banks));
        }
        for lid in [None, line.target_lid] {
            self.banks
                .get_mut(&(host.to_owned(), None, lid))
                .into_iter()
                .for_each(|banks| apply(lid, banks));
        }
    }
}
