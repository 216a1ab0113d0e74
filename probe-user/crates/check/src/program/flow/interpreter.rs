//! The interpreter's main loop: the pending paths, state pruning and widening.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::{
    facts::{LoadFacts, PtRegsSource, VerifierFeatures},
    limit::{Limit, MAX_ACCESSES, MAX_MEMORY, MAX_STEPS},
    reachability::{FixedRead, PtRegsUse, Reachability},
    state::State,
    value::Value,
};
use crate::program::{Object, Program, complexity::InsnCounter, insn::MAX_VERIFIED_INSNS};

/// The bytes of a prune point's hash table entry, with the table's spare room while it grows.
const PRUNE_POINT_MEMORY: usize = 192;
/// The number of joins at one prune point after which states are widened.
const MAX_JOINS: usize = 3;

/// The states that have reached one instruction through one call chain.
#[derive(Default)]
struct PrunePoint {
    states: Vec<State>,
    joins: usize,
}

/// The paths through a program, or through a subprogram that is being summarised.
#[derive(Default)]
pub(super) struct Paths {
    /// By instruction and call chain.
    prune_points: foldhash::HashMap<(usize, u64), PrunePoint>,
    /// The bytes that `prune_points` takes.
    pub prune_memory: usize,
    pending: Vec<(usize, State)>,
    /// The values that the subprogram returns.
    pub returned: Vec<Value>,
}

/// The values of `r1` to `r5`.
pub(super) type Arguments = [Value; 5];

/// The calls of one subprogram so far.
#[derive(Default)]
pub(super) struct Calls {
    pub count: usize,
    /// The values that the subprogram returns for each set of arguments.
    pub summaries: foldhash::HashMap<Arguments, Vec<Value>>,
}

/// A copy of more than one word of kernel memory to the stack.
pub(super) struct StackCopy {
    pub read: FixedRead,
    /// Whether the program loads from the copy. If so, only the parts that it loads count as read.
    pub is_loaded_from: bool,
}

pub(super) struct Interpreter<'a> {
    pub object: &'a Object,
    pub facts: &'a dyn LoadFacts,
    pub verifier: VerifierFeatures,
    /// The most states that are kept apart at one prune point.
    pub max_states: usize,
    is_reached: Vec<bool>,
    pub paths: Paths,
    pub steps: usize,
    /// The bytes of all saved states.
    pub memory: usize,
    pub calls: foldhash::HashMap<usize, Calls>,
    pub has_summaries: bool,
    /// The number of frames below the subprogram that is being summarised.
    pub outer_frames: usize,
    /// The global subprograms that are verified.
    globals: BTreeSet<usize>,
    pending_globals: Vec<usize>,
    pub copies: Vec<StackCopy>,
    copy_indices: BTreeMap<FixedRead, u32>,
    /// Set only when looking for accesses to `pt_regs`.
    pub pt_regs_source: Option<&'a PtRegsSource>,
    pub pt_regs_use: PtRegsUse,
    pub reach: Reachability,
}

/// Follows every path of `program`, keeping up to `max_states` states apart at each prune point.
/// The program's code must have no defect.
pub fn analyze(
    object: &Object,
    program: &Program,
    facts: &dyn LoadFacts,
    max_states: usize,
) -> Reachability {
    let mut interpreter = Interpreter::new(object, facts, max_states);
    if interpreter.verifier.verifies_every_global {
        for index in object.linked_functions(program) {
            if object.functions[index].is_global && !object.functions[index].is_program {
                interpreter.queue_global(index);
            }
        }
    }
    interpreter.run_program(program, Value::CONTEXT);

    let mut reach = interpreter.reach;
    if interpreter.has_summaries && reach.limit.is_none() {
        let mut counter = InsnCounter::new(object);
        let entries = interpreter.globals.into_iter().chain([program.function]);
        let totals =
            entries.map(|function| counter.total(function, &|at| interpreter.is_reached[at], 0));
        let total = totals.fold(0, usize::saturating_add);
        reach.limit = (total > MAX_VERIFIED_INSNS).then_some(Limit::Complexity);
    }
    let whole = interpreter
        .copies
        .iter()
        .filter(|copy| !copy.is_loaded_from);
    reach.fixed_reads.extend(whole.map(|copy| copy.read));
    reach.instructions.sort_unstable();
    reach
}

impl<'a> Interpreter<'a> {
    pub fn new(object: &'a Object, facts: &'a dyn LoadFacts, max_states: usize) -> Self {
        Self {
            object,
            facts,
            verifier: facts.verifier(),
            max_states,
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

    pub fn run_program(&mut self, program: &Program, context: Value) {
        let mut start = State::new();
        start.registers[1] = context;
        self.queue(self.object.functions[program.function].code.start, &start);
        self.run();
        while let Some(function) = self.pending_globals.pop() {
            self.queue(self.object.functions[function].code.start, &State::new());
            self.run();
        }
    }

    pub fn run(&mut self) {
        while let Some((start, mut state)) = self.paths.pending.pop() {
            self.memory -= queued_memory(&state);
            let mut next = Some(start);
            while let Some(at) = next.filter(|&at| at < self.object.code.len()) {
                if self.is_exhausted() {
                    return;
                }
                if self.object.code[at].is_prune_point && self.is_pruned(at, &mut state) {
                    break;
                }
                self.steps += 1;
                if !mem::replace(&mut self.is_reached[at], true) {
                    self.reach.instructions.push(at);
                }
                next = self.step(at, &mut state);
            }
        }
    }

    /// Whether a limit has ended the analysis. Calls that nest too deep end only their own path.
    fn is_exhausted(&mut self) -> bool {
        let reach = &mut self.reach;
        let accesses = reach.context_reads.len()
            + reach.fixed_reads.len()
            + reach.casts.len()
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

    /// Saves a path, to be followed from `at` later.
    pub fn queue(&mut self, at: usize, state: &State) {
        if !self.is_exhausted() {
            self.memory += queued_memory(state);
            self.paths.pending.push((at, state.clone()));
        }
    }

    /// Whether an earlier state at `at` subsumes `state`. If not, `state` is saved there, or, once the
    /// prune point is full, replaced by its join with the last saved state.
    fn is_pruned(&mut self, at: usize, state: &mut State) -> bool {
        let point = self
            .paths
            .prune_points
            .entry((at, state.call_chain()))
            .or_default();
        if point.states.iter().any(|earlier| earlier.subsumes(state)) {
            return true;
        }
        let is_full = point.states.len() >= self.max_states;
        let added = match point.states.last_mut() {
            Some(joined) if is_full => {
                let before = joined.memory();
                point.joins += 1;
                joined.join(state, point.joins > MAX_JOINS);
                state.clone_from(joined);
                joined.memory().saturating_sub(before)
            }
            last => {
                let entry = if last.is_none() {
                    PRUNE_POINT_MEMORY
                } else {
                    0
                };
                point.states.reserve_exact(1);
                point.states.push(state.clone());
                entry + state.memory()
            }
        };
        self.paths.prune_memory += added;
        self.memory += added;
        false
    }

    /// Like [`Self::is_pruned`], at or after a call. A real prune point is left to [`Self::run`].
    pub fn is_pruned_at_call(&mut self, at: usize, state: &mut State) -> bool {
        !self.object.code[at].is_prune_point && self.is_pruned(at, state)
    }

    /// Returns the index in `copies` of the copy that `read` makes, adding it if it is new.
    pub fn copy_index(&mut self, read: FixedRead) -> u32 {
        *self.copy_indices.entry(read).or_insert_with(|| {
            self.copies.push(StackCopy {
                read,
                is_loaded_from: false,
            });
            self.copies.len() as u32 - 1
        })
    }

    pub fn queue_global(&mut self, function: usize) {
        if self.globals.insert(function) {
            self.pending_globals.push(function);
        }
    }
}

/// Counts the state twice, because a `Vec` of pending paths can have twice the room that it uses.
fn queued_memory(state: &State) -> usize {
    state.memory() + size_of::<State>()
}
