//! Which instructions of a program the verifier reaches on one kernel, and what they read.
//!
//! Paths are followed one by one with what is known at load time, as the verifier follows them.
//! Where too many meet, they go on as one that knows only what they share, so a loop soon ends.

mod call;
mod limit;
mod memory;
mod pt_regs;
mod scalar;
mod state;
mod step;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

pub use self::{
    limit::Limit,
    pt_regs::{PtRegsSource, PtRegsUse, TASK_PT_REGS, pt_regs_use},
    scalar::{Origin, Scalar},
    state::AddressBase,
};
use self::{
    limit::{MAX_ACCESSES, MAX_MEMORY, MAX_STEPS},
    state::{State, Value},
};
use super::{
    Object, Program,
    complexity::{Counter, VERIFIER_INSNS},
};

/// A junction's entry in its hash table, with the room that the table has while it grows.
const JUNCTION_MEMORY: usize = 192;
/// How often the range of a number may grow at one place before it is given up.
const MAX_GROWTH: usize = 3;

/// What the loader and the kernel make of an object.
pub trait LoadFacts {
    /// The value for the relocated instruction `at`; `None` if the loader makes it invalid.
    fn relocated(&self, at: usize, relocation: usize) -> Option<u64>;
    /// Whether the kernel has an external function or variable.
    fn has_extern(&self, index: usize) -> bool;
    /// What a load from read-only data gives, if the verifier knows.
    fn constant(&self, store: DataSource, offset: usize, size: usize) -> Option<Scalar>;
    /// What the context holds at `offset`.
    fn context(&self, offset: i32) -> ContextWord;
    fn verifier(&self) -> VerifierFeatures;
}

/// Global data.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum DataSource {
    Section(u32),
    Kconfig(u32),
}

/// What a word of the context is to the verifier.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ContextWord {
    /// A number, even if it is an address.
    Scalar,
    /// A pointer to one of the kernel's structs, which can be read directly.
    Pointer,
    Unknown,
}

/// The ways in which verifiers differ in what they know.
#[derive(Clone, Copy, Debug)]
pub struct VerifierFeatures {
    /// Whether anything is known after an OR, XOR or MUL by a number that is no constant.
    pub follows_unknown_operands: bool,
    /// It remembers a number of under 8 bytes on the stack, and not only a zero.
    pub keeps_narrow_spills: bool,
    /// It remembers a number that is stored on the stack with no register.
    pub keeps_immediates: bool,
    /// It forgets the numbers on the stack that a helper only reads.
    pub forgets_read_numbers: bool,
    /// It forgets such pointers too.
    pub forgets_read_pointers: bool,
    /// It verifies a global function even if nothing can call it.
    pub verifies_every_global: bool,
}

/// A read of the context.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct ContextRead {
    pub at: usize,
    pub offset: i32,
    pub size: u32,
    /// Whether it is a load, which the verifier checks, and not a helper's copy.
    pub is_direct: bool,
    pub is_relocated: bool,
}

/// A read of kernel memory, at an offset that was fixed when the program was compiled.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct FixedRead {
    pub at: usize,
    pub base: AddressBase,
    pub offset: i32,
    /// 0 for a string.
    pub size: u32,
}

/// A word of the context that is taken to point to the struct of a relocation.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct ContextCast {
    pub at: usize,
    pub context_offset: i32,
    pub relocation: usize,
}

/// A load or a store that the verifier refuses.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum InvalidAccess {
    /// It goes through a pointer to the context that has been moved.
    MovedContext,
    /// It goes through what is only a number.
    Scalar(AddressBase),
    /// It goes through a pointer that the verifier forgot when a helper read it on the stack.
    Forgotten,
}

/// What was seen on all paths.
#[derive(Debug, Default)]
pub struct Reachability {
    /// The instructions, in order.
    pub instructions: Vec<usize>,
    pub context_reads: BTreeSet<ContextRead>,
    pub fixed_reads: BTreeSet<FixedRead>,
    pub casts: BTreeSet<ContextCast>,
    /// Each exit at which the result is one known number, and that number.
    pub return_values: BTreeSet<(usize, i64)>,
    pub faults: BTreeSet<(usize, InvalidAccess)>,
    /// The limit that makes this incomplete, if one was reached.
    pub limit: Option<Limit>,
}

/// The states that have come to one place by one chain of calls.
#[derive(Default)]
struct Junction {
    states: Vec<State>,
    growth: usize,
}

/// The paths through a program, or through a function that is being summarised.
#[derive(Default)]
struct Paths {
    junctions: foldhash::HashMap<(usize, u64), Junction>,
    junction_memory: usize,
    open: Vec<(usize, State)>,
    /// What a function that is being summarised returns.
    returned: Vec<Value>,
}

struct Walk<'a> {
    object: &'a Object,
    facts: &'a dyn LoadFacts,
    verifier: VerifierFeatures,
    /// How many paths are kept apart at each place.
    breadth: usize,
    is_reached: Vec<bool>,
    paths: Paths,
    steps: usize,
    /// The bytes of all saved states.
    memory: usize,
    calls: foldhash::HashMap<usize, summary::Calls>,
    has_summaries: bool,
    /// The frames below the function that is being summarised.
    outer_frames: usize,
    /// The global functions that have been called, and those of them that are yet to be followed.
    globals: BTreeSet<usize>,
    pending_globals: Vec<usize>,
    /// The copies of several members to the stack, and whether any part has been picked from each.
    copies: Vec<(FixedRead, bool)>,
    copy_indices: BTreeMap<FixedRead, u32>,
    /// Set only for [`pt_regs_use`].
    pt_regs_source: Option<&'a PtRegsSource>,
    pt_regs_use: PtRegsUse,
    reach: Reachability,
}

/// Follows `program`, keeping `breadth` paths apart at each place. Its code must have no defect.
pub fn analyze(
    object: &Object,
    program: &Program,
    facts: &dyn LoadFacts,
    breadth: usize,
) -> Reachability {
    let mut walk = Walk::new(object, facts, breadth);
    if walk.verifier.verifies_every_global {
        for index in object.linked_functions(program) {
            if object.functions[index].is_global && !object.functions[index].is_program {
                walk.begin_global(index);
            }
        }
    }
    walk.run_program(program, Value::CONTEXT);

    let mut reach = walk.reach;
    if walk.has_summaries && reach.limit.is_none() {
        let mut counter = Counter::new(object);
        let entries = walk.globals.into_iter().chain([program.function]);
        let totals = entries.map(|function| counter.total(function, &|at| walk.is_reached[at], 0));
        let total = totals.fold(0, usize::saturating_add);
        reach.limit = (total > VERIFIER_INSNS).then_some(Limit::Complexity);
    }
    let unpicked = walk.copies.iter().filter(|(_, is_picked)| !is_picked);
    reach.fixed_reads.extend(unpicked.map(|(copy, _)| copy));
    reach.instructions.sort_unstable();
    reach
}

impl<'a> Walk<'a> {
    fn new(object: &'a Object, facts: &'a dyn LoadFacts, breadth: usize) -> Self {
        Self {
            object,
            facts,
            verifier: facts.verifier(),
            breadth,
            is_reached: vec![false; object.code.len()],
            paths: Paths::default(),
            steps: 0,
            memory: 0,
            calls: foldhash::HashMap::default(),
            has_summaries: false,
            outer_frames: 0,
            globals: BTreeSet::new(),
            pending_globals: Vec::new(),
            copies: Vec::new(),
            copy_indices: BTreeMap::new(),
            pt_regs_source: None,
            pt_regs_use: PtRegsUse::default(),
            reach: Reachability::default(),
        }
    }

    fn run_program(&mut self, program: &Program, context: Value) {
        let mut start = State::new();
        start.registers[1] = context;
        self.queue(self.object.functions[program.function].code.start, &start);
        self.run();
        while let Some(function) = self.pending_globals.pop() {
            self.queue(self.object.functions[function].code.start, &State::new());
            self.run();
        }
    }

    fn run(&mut self) {
        while let Some((start, mut state)) = self.paths.open.pop() {
            self.memory -= queued_memory(&state);
            let mut next = Some(start);
            while let Some(at) = next.filter(|&at| at < self.object.code.len()) {
                if self.is_exhausted() {
                    return;
                }
                if self.object.code[at].is_junction && !self.arrive(at, &mut state) {
                    break;
                }
                self.steps += 1;
                if !std::mem::replace(&mut self.is_reached[at], true) {
                    self.reach.instructions.push(at);
                }
                next = self.step(at, &mut state);
            }
        }
    }

    /// Whether a limit has ended the walk. Calls that nest too deep end only their own path.
    fn is_exhausted(&mut self) -> bool {
        let reach = &mut self.reach;
        let accesses = reach.context_reads.len()
            + reach.fixed_reads.len()
            + reach.casts.len()
            + reach.return_values.len()
            + reach.faults.len()
            + self.copies.len()
            + self.pt_regs_use.fixed.len();
        reach.limit = Some(match reach.limit {
            Some(Limit::Steps | Limit::Memory | Limit::Accesses) => return true,
            _ if self.steps > MAX_STEPS => Limit::Steps,
            _ if self.memory > MAX_MEMORY => Limit::Memory,
            _ if accesses > MAX_ACCESSES => Limit::Accesses,
            _ => return false,
        });
        true
    }

    /// Saves a path that is to be followed from `at` later.
    fn queue(&mut self, at: usize, state: &State) {
        if !self.is_exhausted() {
            self.memory += queued_memory(state);
            self.paths.open.push((at, state.clone()));
        }
    }

    /// Says whether `state` can lead anywhere that the earlier ones at `at` did not.
    fn arrive(&mut self, at: usize, state: &mut State) -> bool {
        let junction = self.paths.junctions.entry((at, state.chain())).or_default();
        if junction.states.iter().any(|earlier| earlier.covers(state)) {
            return false;
        }
        let is_full = junction.states.len() >= self.breadth;
        let added = match junction.states.last_mut() {
            Some(merged) if is_full => {
                let before = merged.memory();
                junction.growth += 1;
                merged.merge(state, junction.growth > MAX_GROWTH);
                state.clone_from(merged);
                merged.memory().saturating_sub(before)
            }
            last => {
                let entry = if last.is_none() { JUNCTION_MEMORY } else { 0 };
                junction.states.reserve_exact(1);
                junction.states.push(state.clone());
                entry + state.memory()
            }
        };
        self.paths.junction_memory += added;
        self.memory += added;
        true
    }

    /// As [`Self::arrive`], for a place that `run` may not treat as a junction.
    fn arrive_once(&mut self, at: usize, state: &mut State) -> bool {
        self.object.code[at].is_junction || self.arrive(at, state)
    }

    fn begin_global(&mut self, function: usize) {
        if self.globals.insert(function) {
            self.pending_globals.push(function);
        }
    }
}

/// The list of open paths can have as much room again as it uses.
fn queued_memory(state: &State) -> usize {
    state.memory() + size_of::<State>()
}
