//! Which instructions of a program the verifier reaches on one kernel, and what they read.
//!
//! Paths are followed one by one with what is known at load time, as the verifier follows them.
//! Where too many meet, they go on as one that knows only what they share, so a loop soon ends.

mod call;
mod memory;
mod number;
mod state;
mod step;

use std::collections::BTreeSet;

use self::state::{State, Value};
pub use self::{
    number::{Number, Origin},
    state::Base,
};
use super::{Object, Program};

/// The verifier gives up after a million instructions.
const MAX_STEPS: usize = 2_000_000;
/// It bounds the memory.
const MAX_STATES: usize = 400_000;
/// How often the range of a number may grow at one place before it is given up.
const MAX_GROWTH: usize = 3;

/// What the loader and the kernel make of an object.
pub trait Facts {
    /// The value for the relocated instruction `at`; `None` if the loader makes it invalid.
    fn relocated(&self, at: usize, relocation: usize) -> Option<u64>;
    /// Whether the kernel has an external function or variable.
    fn has_extern(&self, index: usize) -> bool;
    /// What a load from read-only data gives, if the verifier knows.
    fn constant(&self, store: Store, offset: usize, size: usize) -> Option<Number>;
    /// What the context holds at `offset`.
    fn context(&self, offset: i32) -> Slot;
    fn verifier(&self) -> Verifier;
}

/// Global data.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Store {
    Section(u32),
    Kconfig(u32),
}

/// What a word of the context is to the verifier.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Slot {
    /// A number, even if it is an address.
    Scalar,
    /// A pointer to one of the kernel's structs, which can be read directly.
    Pointer,
    Unknown,
}

/// The ways in which verifiers differ in what they know.
#[derive(Clone, Copy, Debug)]
pub struct Verifier {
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
    pub base: Base,
    pub offset: i32,
    /// 0 for a string.
    pub size: u32,
}

/// A word of the context that is taken to point to the struct of a relocation.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Cast {
    pub at: usize,
    pub context_offset: i32,
    pub relocation: usize,
}

/// A load or a store that the verifier refuses.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Fault {
    /// It goes through a pointer to the context that has been moved.
    MovedContext,
    /// It goes through what is only a number.
    Scalar(Base),
    /// It goes through a pointer that the verifier forgot when a helper read it on the stack.
    Forgotten,
}

/// What was seen on all paths.
#[derive(Debug, Default)]
pub struct Reach {
    /// The instructions, in order.
    pub instructions: Vec<usize>,
    pub context_reads: BTreeSet<ContextRead>,
    pub fixed_reads: BTreeSet<FixedRead>,
    pub casts: BTreeSet<Cast>,
    /// Each exit at which the result is one known number, and that number.
    pub results: BTreeSet<(usize, i64)>,
    pub faults: BTreeSet<(usize, Fault)>,
    /// Whether the work ran out before the paths did.
    pub is_cut_short: bool,
}

/// The states that have come to one place by one chain of calls.
#[derive(Default)]
struct Junction {
    states: Vec<State>,
    growth: usize,
}

struct Walk<'a> {
    object: &'a Object,
    facts: &'a dyn Facts,
    verifier: Verifier,
    /// How many paths are kept apart at each place.
    breadth: usize,
    is_reached: Vec<bool>,
    junctions: foldhash::HashMap<(usize, u64), Junction>,
    open: Vec<(usize, State)>,
    /// The global functions that have been begun.
    globals: BTreeSet<usize>,
    /// The copies of several members to the stack, and whether any part has been picked from each.
    copies: Vec<(FixedRead, bool)>,
    reach: Reach,
}

/// Follows `program`, keeping `breadth` paths apart at each place.
pub fn follow(object: &Object, program: &Program, facts: &dyn Facts, breadth: usize) -> Reach {
    let mut walk = Walk {
        object,
        facts,
        verifier: facts.verifier(),
        breadth,
        is_reached: vec![false; object.code.len()],
        junctions: foldhash::HashMap::default(),
        open: Vec::new(),
        globals: BTreeSet::new(),
        copies: Vec::new(),
        reach: Reach::default(),
    };
    if walk.verifier.verifies_every_global {
        let functions = object.functions_of(program).into_iter();
        for function in functions.filter(|one| one.is_global && !one.is_program) {
            walk.begin_global(function.code.start);
        }
    }
    let mut start = State::new();
    start.registers[1] = Value::Context {
        offset: 0,
        is_relocated: false,
    };
    walk.open
        .push((object.functions[program.function].code.start, start));
    walk.run();

    let mut reach = walk.reach;
    let unpicked = walk.copies.iter().filter(|(_, is_picked)| !is_picked);
    reach.fixed_reads.extend(unpicked.map(|(copy, _)| copy));
    reach.instructions.sort_unstable();
    reach
}

impl Walk<'_> {
    fn run(&mut self) {
        let mut steps = 0;
        while let Some((start, mut state)) = self.open.pop() {
            let mut next = Some(start);
            while let Some(at) = next.filter(|&at| at < self.object.code.len()) {
                if self.object.code[at].is_junction && !self.arrive(at, &mut state) {
                    break;
                }
                steps += 1;
                if steps > MAX_STEPS || self.junctions.len() * self.breadth > MAX_STATES {
                    self.reach.is_cut_short = true;
                    return;
                }
                if !std::mem::replace(&mut self.is_reached[at], true) {
                    self.reach.instructions.push(at);
                }
                next = self.step(at, &mut state);
            }
        }
    }

    /// Says whether `state` can lead anywhere that the earlier ones at `at` did not.
    fn arrive(&mut self, at: usize, state: &mut State) -> bool {
        let junction = self.junctions.entry((at, state.chain())).or_default();
        if junction.states.iter().any(|earlier| earlier.covers(state)) {
            return false;
        }
        let is_full = junction.states.len() >= self.breadth;
        match junction.states.last_mut() {
            Some(merged) if is_full => {
                junction.growth += 1;
                merged.merge(state, junction.growth > MAX_GROWTH);
                state.clone_from(merged);
            }
            _ => junction.states.push(state.clone()),
        }
        true
    }

    fn begin_global(&mut self, start: usize) {
        if self.globals.insert(start) {
            self.open.push((start, State::new()));
        }
    }
}
