//! The registers, stacks, references and locks on one path.

use super::value::{Id, MapId, Ty, Value};

pub const FRAME_POINTER: usize = 10;

#[derive(Clone, Debug)]
pub struct State {
    /// The next instruction.
    pub at: usize,
    /// The innermost is last. There is always one.
    pub frames: Vec<Frame>,
    /// Each reference that is held, with the instruction that acquired it.
    pub references: Vec<(Id, usize)>,
    pub lock: Option<Lock>,
    pub rcu_depth: u32,
    pub preemption_depth: u32,
    pub may_sleep: bool,
    /// How often the path has gone round a loop that the kernel ends at run time.
    pub turns: u32,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub function: usize,
    /// The instruction that called the function.
    pub call_site: usize,
    pub role: Role,
    pub registers: [Value; FRAME_POINTER + 1],
    /// The first is just below the frame pointer.
    pub stack: Vec<Slot>,
    /// How often the helper that this frame is calling has run its callback.
    pub callback_runs: u32,
}

/// Why a function runs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    Program,
    Global,
    Static,
    /// A helper or a kfunc calls it before it returns.
    Callback,
    /// A timer calls it.
    AsyncCallback,
}

/// Eight bytes of the stack.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// From the lowest address.
    pub bytes: [Byte; 8],
    /// What the bytes that are [`Byte::Spill`] hold. Its node stands for the whole slot.
    pub value: Value,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Byte {
    Unwritten,
    Unknown,
    Zero,
    Spill,
}

/// A spin lock, by the allocation that it is in.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Lock {
    /// `None` for an object that the program allocated.
    pub map: Option<MapId>,
    pub id: Id,
}

impl Role {
    pub fn is_callback(self) -> bool {
        matches!(self, Self::Callback | Self::AsyncCallback)
    }
}

impl Slot {
    pub const UNWRITTEN: Self = Self {
        bytes: [Byte::Unwritten; 8],
        value: Value::UNSET,
    };

    pub fn holding(value: Value) -> Self {
        let bytes = [Byte::Spill; 8];
        Self { bytes, value }
    }

    /// Whether it holds a pointer, a dynptr or an iterator.
    pub fn is_typed(&self) -> bool {
        !matches!(self.value.ty, Ty::Unset | Ty::Scalar)
    }

    /// Turns a spilled value into unknown bytes.
    pub fn forget(&mut self) {
        self.bytes = (self.bytes).map(|byte| {
            if byte == Byte::Spill {
                Byte::Unknown
            } else {
                byte
            }
        });
        self.value = Value {
            node: self.value.node,
            ..Value::UNSET
        };
    }
}

impl Frame {
    /// Returns frame number `depth`, with `arguments` in the registers from `r1` on.
    pub fn new(function: usize, role: Role, depth: usize, arguments: &[Value]) -> Self {
        let mut registers = [Value::UNSET; FRAME_POINTER + 1];
        registers[1..=arguments.len()].copy_from_slice(arguments);
        registers[FRAME_POINTER] = Value::new(Ty::Stack { frame: depth as u8 });
        Self {
            function,
            call_site: 0,
            role,
            registers,
            stack: Vec::new(),
            callback_runs: 0,
        }
    }
}

impl State {
    pub fn new(at: usize, frame: Frame, may_sleep: bool) -> Self {
        Self {
            at,
            frames: vec![frame],
            references: Vec::new(),
            lock: None,
            rcu_depth: 0,
            preemption_depth: 0,
            may_sleep,
            turns: 0,
        }
    }

    pub fn frame(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    pub fn frame_mut(&mut self) -> &mut Frame {
        let last = self.frames.len() - 1;
        &mut self.frames[last]
    }

    /// Returns every register and stack slot, of all frames.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.frames.iter().flat_map(|frame| {
            let slots = frame.stack.iter().map(|slot| &slot.value);
            frame.registers.iter().chain(slots)
        })
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.frames.iter_mut().flat_map(|frame| {
            let slots = frame.stack.iter_mut().map(|slot| &mut slot.value);
            frame.registers.iter_mut().chain(slots)
        })
    }

    /// Returns the number of registers and stack slots.
    pub fn size(&self) -> usize {
        let sizes = self.frames.iter();
        sizes
            .map(|frame| frame.registers.len() + frame.stack.len())
            .sum()
    }

    /// Whether both are in the same chain of calls.
    pub fn has_callers_of(&self, other: &Self) -> bool {
        let sites = |frame: &Frame| (frame.call_site, frame.role);
        self.frames
            .iter()
            .map(sites)
            .eq(other.frames.iter().map(sites))
    }

    /// Turns each pointer for which `is_stale` holds into a scalar.
    pub fn invalidate(&mut self, is_stale: impl Fn(&Value) -> bool) {
        let stale = self.values_mut().filter(|value| is_stale(value));
        stale.for_each(Value::invalidate);
    }

    /// Whether RCU keeps objects alive here.
    pub fn is_under_rcu(&self) -> bool {
        !self.may_sleep || self.rcu_depth > 0 || self.preemption_depth > 0 || self.lock.is_some()
    }
}
