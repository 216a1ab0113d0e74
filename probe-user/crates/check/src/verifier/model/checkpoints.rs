//! State pruning: the states that were seen at each jump target, as in `is_state_visited`.

use foldhash::HashMap;

use super::{
    state::State,
    subsume::{Strictness, Subsumption},
    usage::{Node, Usage, Use},
    value::{Id, Value},
};

/// A checkpoint is dropped once it has failed to prune this many times more than it has pruned.
const MISSES_PER_HIT: u32 = 3;
/// The same at the head of a loop that the kernel ends at run time.
const MISSES_PER_HIT_IN_LOOPS: u32 = 64;
/// How many of the path's own checkpoints at an instruction are searched for an endless loop.
const MAX_TURNS_COMPARED: usize = 3;

struct Checkpoint {
    state: State,
    /// Its place among those on the current path, until all paths from it have ended.
    depth: Option<usize>,
    /// The checkpoint that a loop through this one comes back to.
    loop_head: Option<usize>,
    hits: u32,
    misses: u32,
}

#[derive(Default)]
pub struct Checkpoints {
    all: Vec<Checkpoint>,
    /// By instruction: those whose paths have all ended, and those on the current path.
    finished: HashMap<usize, Vec<usize>>,
    open: HashMap<usize, Vec<usize>>,
    /// The current path's, each with the number of paths that were waiting when it was made.
    path: Vec<(usize, usize)>,
    /// The number of values that are kept.
    pub size: usize,
    /// Whether the kernel compares the ids of registers that are identical.
    checks_ids: bool,
}

#[derive(Eq, PartialEq)]
pub enum Visit {
    Pruned,
    /// The path has come back to a state that it was in before.
    Repeated,
    New,
}

impl Checkpoints {
    pub fn new(checks_ids: bool) -> Self {
        Self {
            checks_ids,
            ..Self::default()
        }
    }

    /// Compares `state` with the earlier ones. `is_loop_head` if the kernel ends this loop.
    pub fn visit(&mut self, state: &State, usage: &mut Usage, is_loop_head: bool) -> Visit {
        let open = self.open.get(&state.at).map_or(&[][..], Vec::as_slice);
        let limit = if is_loop_head {
            MISSES_PER_HIT_IN_LOOPS as usize
        } else {
            MAX_TURNS_COMPARED
        };
        for &index in open.iter().rev().take(limit) {
            let old = &self.all[index].state;
            if is_loop_head && old.turns != state.turns {
                if Subsumption::new(usage, Strictness::Within, self.checks_ids).holds(old, state) {
                    self.prune(index, Some(index), state, usage);
                    return Visit::Pruned;
                }
            } else if old.turns == state.turns
                && Subsumption::new(usage, Strictness::Equal, self.checks_ids).holds(old, state)
            {
                return Visit::Repeated;
            }
        }
        self.visit_finished(state, usage, is_loop_head)
    }

    fn visit_finished(&mut self, state: &State, usage: &mut Usage, is_loop_head: bool) -> Visit {
        let mut finished = self.finished.remove(&state.at).unwrap_or_default();
        let mut visit = Visit::New;
        for &index in finished.iter().rev() {
            let head = self.open_loop_head(index);
            let old = &mut self.all[index];
            if !old.state.has_callers_of(state) {
                continue;
            }
            let strictness = head.map_or(Strictness::AsUsed, |_| Strictness::Within);
            if Subsumption::new(usage, strictness, self.checks_ids).holds(&old.state, state) {
                old.hits += 1;
                self.prune(index, head, state, usage);
                visit = Visit::Pruned;
                break;
            }
            old.misses += 1;
            let per_hit = if is_loop_head {
                MISSES_PER_HIT_IN_LOOPS
            } else {
                MISSES_PER_HIT
            };
            if old.misses > (old.hits + 1) * per_hit {
                self.size -= old.state.size();
                old.state.frames = Vec::new();
            }
        }
        finished.retain(|&index| !self.all[index].state.frames.is_empty());
        self.finished.insert(state.at, finished);
        visit
    }

    /// Returns the outermost head of the loops through a checkpoint, if it is on the current path.
    fn open_loop_head(&self, mut index: usize) -> Option<usize> {
        loop {
            index = self.all[index].loop_head?;
            if self.all[index].depth.is_some() {
                return Some(index);
            }
        }
    }

    /// Ends the current path at `index`, which passes its uses on to `state`.
    fn prune(&mut self, index: usize, loop_head: Option<usize>, state: &State, usage: &mut Usage) {
        for (old, new) in pairs(&self.all[index].state, state) {
            match loop_head {
                Some(_) => usage.add_parent(old.node, new.node),
                None => usage.mark(new.node, usage.of(old.node)),
            }
        }
        let Some(head_depth) = loop_head.and_then(|head| self.all[head].depth) else {
            return;
        };
        for &(inner, _) in self.path[head_depth + 1..].iter().rev() {
            let known = self
                .open_loop_head(inner)
                .and_then(|head| self.all[head].depth);
            if known.is_some_and(|depth| depth <= head_depth) {
                break;
            }
            self.all[inner].loop_head = loop_head;
        }
    }

    /// Keeps a copy of `state`, while `waiting` paths are still to be followed.
    pub fn add(&mut self, state: &mut State, usage: &mut Usage, waiting: usize) {
        drop_lone_ids(state);
        for value in state.values_mut() {
            value.node = usage.child([value.node, Node::NONE]);
        }
        self.size += state.size();
        self.open.entry(state.at).or_default().push(self.all.len());
        self.path.push((self.all.len(), waiting));
        self.all.push(Checkpoint {
            state: state.clone(),
            depth: Some(self.path.len() - 1),
            loop_head: None,
            hits: 0,
            misses: 0,
        });
    }

    /// Notes that a path has ended, and `waiting` others are still to be followed.
    pub fn end_path(&mut self, waiting: usize) {
        while let Some((index, _)) = self.path.pop_if(|(_, before)| *before >= waiting) {
            let checkpoint = &mut self.all[index];
            checkpoint.depth = None;
            self.open.entry(checkpoint.state.at).or_default().pop();
            self.finished
                .entry(checkpoint.state.at)
                .or_default()
                .push(index);
        }
    }

    /// Returns the state that the path had at `at` on its turn before the last `skipped` ones.
    pub fn earlier_turn(&self, at: usize, state: &State, skipped: usize) -> Option<&State> {
        let open = self.open.get(&at)?.iter().rev();
        let states = open.map(|&index| &self.all[index].state);
        states.filter(|old| old.has_callers_of(state)).nth(skipped)
    }
}

/// Returns the values that have the same place in both states.
fn pairs<'a>(old: &'a State, new: &'a State) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    old.frames.iter().zip(&new.frames).flat_map(|(old, new)| {
        let slots = old.stack.iter().zip(&new.stack);
        let registers = old.registers.iter().zip(&new.registers);
        registers.chain(slots.map(|(old, new)| (&old.value, &new.value)))
    })
}

/// Forgets the bounds of each scalar that has changed since `old` and that nothing has needed
/// precisely, so that a loop over an iterator converges.
pub fn widen(old: &State, new: &mut State, usage: &Usage) {
    let widen = |old: &Value, new: &mut Value| {
        let is_needed = [old.node, new.node]
            .iter()
            .any(|&node| node != Node::NONE && usage.of(node) == Use::Precise);
        if old.is_scalar() && new.is_scalar() && old.bounds != new.bounds && !is_needed {
            new.invalidate();
        }
    };
    for (old, new) in old.frames.iter().zip(&mut new.frames) {
        (old.registers.iter().zip(&mut new.registers)).for_each(|(old, new)| widen(old, new));
        (old.stack.iter().zip(&mut new.stack))
            .for_each(|(old, new)| widen(&old.value, &mut new.value));
    }
}

/// A scalar that has no copy left needs no id, and more states match without it.
fn drop_lone_ids(state: &mut State) {
    let linked = state
        .values()
        .filter(|value| value.is_scalar() && value.id != 0);
    let ids: Vec<Id> = linked.map(|value| value.id).collect();
    for value in state
        .values_mut()
        .filter(|value| value.is_scalar() && value.id != 0)
    {
        if ids.iter().filter(|&&id| id == value.id).count() == 1 {
            (value.id, value.offset) = (0, 0);
        }
    }
}
