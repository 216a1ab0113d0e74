//! What the registers and the stacks hold at one point of one path.

use super::{DataSource, Scalar};
use crate::program::insn::REGISTERS;

pub(super) const FRAME_POINTER: usize = 10;
/// Nothing is remembered further below the frame pointer. The verifier allows 512 bytes.
const MAX_STACK: i32 = 1024;

/// Where an address of kernel memory came from.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum AddressBase {
    /// The context, at this offset.
    Context(i32),
    /// The current task.
    Task,
    /// The kernel memory that this instruction read.
    Read(u32),
    /// A map, or other memory that is not followed.
    Untracked,
}

/// What the verifier takes an address for.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Trust {
    /// A pointer, for all that is known.
    Pointer,
    Scalar,
    /// A pointer that has become a scalar on the stack.
    Forgotten,
}

/// A word that may be an address of kernel memory.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Address {
    pub base: AddressBase,
    /// `None` once anything but a constant of the program's own has been added.
    pub offset: Option<i32>,
    pub trust: Trust,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Value {
    Scalar(Scalar),
    Context {
        offset: i32,
        is_relocated: bool,
    },
    Stack {
        frame: u8,
        offset: Option<i32>,
    },
    Data {
        store: DataSource,
        offset: Option<i32>,
    },
    /// The function with this index.
    Function(u32),
    /// Some other pointer that is not null.
    Pointer,
    Address(Address),
    /// On the stack only: the copy of kernel memory with this index.
    Copy(u32),
    /// It may point into saved registers, at this offset. Only `register_use` makes it.
    PtRegs(Option<i32>),
}

impl Value {
    pub const ANY: Self = Self::Scalar(Scalar::ANY);
    pub const CONTEXT: Self = Self::Context {
        offset: 0,
        is_relocated: false,
    };

    pub fn address(base: AddressBase, trust: Trust) -> Self {
        Self::Address(Address {
            base,
            offset: Some(0),
            trust,
        })
    }

    pub fn number(self) -> Scalar {
        match self {
            Self::Scalar(number) => number,
            _ => Scalar::ANY,
        }
    }

    pub fn is_never_null(self) -> bool {
        !matches!(
            self,
            Self::Scalar(_) | Self::Address(_) | Self::Copy(_) | Self::PtRegs(_)
        )
    }

    pub fn is_stack(self) -> bool {
        matches!(self, Self::Stack { .. })
    }

    pub fn is_pt_regs(self) -> bool {
        matches!(self, Self::PtRegs(_))
    }

    pub fn covers(self, other: Self) -> bool {
        match (self, other) {
            (Self::Scalar(own), Self::Scalar(other)) => own.contains(other),
            _ => self.merged(other, false) == self,
        }
    }

    pub fn merged(self, other: Self, gives_up: bool) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::PtRegs(_), Self::PtRegs(_)) => Self::PtRegs(None),
            (taint @ Self::PtRegs(_), _) | (_, taint @ Self::PtRegs(_)) => taint,
            (Self::Scalar(own), Self::Scalar(other)) if own.contains(other) => self,
            (Self::Scalar(own), Self::Scalar(other)) if !gives_up => Self::Scalar(own.hull(other)),
            (Self::Stack { frame, .. }, Self::Stack { frame: other, .. }) if frame == other => {
                Self::Stack {
                    frame,
                    offset: None,
                }
            }
            _ if self.is_never_null() && other.is_never_null() => Self::Pointer,
            _ => Self::ANY,
        }
    }
}

/// Bytes of a stack whose contents are known.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Cell {
    pub frame: u8,
    pub offset: i32,
    pub size: i32,
    pub value: Value,
}

impl Cell {
    pub fn overlaps(&self, frame: u8, offset: i32, size: i32) -> bool {
        self.frame == frame
            && self.offset < offset.saturating_add(size)
            && offset < self.offset.saturating_add(self.size)
    }

    fn place(&self) -> (u8, i32, i32) {
        (self.frame, self.offset, self.size)
    }
}

/// A function that waits for a call to return.
#[derive(Clone, Debug)]
pub(super) struct Caller {
    /// The call.
    pub at: usize,
    /// Whether the callee is a helper's callback, after which the helper goes on.
    pub is_callback: bool,
    pub registers: [Value; REGISTERS],
}

#[derive(Clone, Debug)]
pub(super) struct State {
    pub registers: [Value; REGISTERS],
    /// In the order of their places.
    pub stack: Vec<Cell>,
    pub callers: Vec<Caller>,
}

impl State {
    pub fn new() -> Self {
        Self {
            registers: registers_of(0),
            stack: Vec::new(),
            callers: Vec::new(),
        }
    }

    /// The bytes that a clone takes.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.stack) + size_of_val(&*self.callers)
    }

    /// A hash of the calls that led here.
    pub fn chain(&self) -> u64 {
        let step = |sum: u64, caller: &Caller| {
            (sum ^ (caller.at as u64 + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        self.callers.iter().fold(0, step)
    }

    pub fn enter(&mut self, at: usize, is_callback: bool) {
        let fresh = registers_of(self.callers.len() as u8 + 1);
        let mut registers = std::mem::replace(&mut self.registers, fresh);
        if !is_callback {
            self.registers[1..=5].copy_from_slice(&registers[1..=5]);
            registers[..=5].fill(Value::ANY);
        }
        self.callers.push(Caller {
            at,
            is_callback,
            registers,
        });
    }

    /// Goes back to the caller, and gives it; `None` at the end of the program.
    pub fn leave(&mut self) -> Option<Caller> {
        let caller = self.callers.pop()?;
        let frame = self.callers.len();
        self.stack.retain(|cell| usize::from(cell.frame) <= frame);
        let result = std::mem::replace(&mut self.registers, caller.registers)[0];
        if !caller.is_callback {
            self.registers[0] = result;
        }
        Some(caller)
    }

    pub fn forget(&mut self, frame: u8, offset: i32, size: i32) {
        self.stack
            .retain(|cell| !cell.overlaps(frame, offset, size));
    }

    pub fn remember(&mut self, cell: Cell) {
        self.forget(cell.frame, cell.offset, cell.size);
        if !(-MAX_STACK..0).contains(&cell.offset) {
            return;
        }
        let index = self
            .stack
            .partition_point(|other| other.place() < cell.place());
        self.stack.insert(index, cell);
    }

    fn cell_like(&self, cell: &Cell) -> Option<Value> {
        let index = self
            .stack
            .binary_search_by_key(&cell.place(), Cell::place)
            .ok()?;
        Some(self.stack[index].value)
    }

    fn all_registers(&self) -> impl Iterator<Item = &Value> {
        let saved = self.callers.iter().flat_map(|caller| &caller.registers);
        self.registers.iter().chain(saved)
    }

    /// Whether every path from `other` is also one from here.
    pub fn covers(&self, other: &Self) -> bool {
        let mut pairs = self.all_registers().zip(other.all_registers());
        let is_covered = |cell: &Cell| {
            other
                .cell_like(cell)
                .is_some_and(|value| cell.value.covers(value))
        };
        pairs.all(|(own, other)| own.covers(*other))
            && self.stack.iter().all(is_covered)
            && other.taints().all(|cell| self.cell_like(cell).is_some())
    }

    /// The spilled pointers to saved registers, which a slot that is not known does not cover.
    fn taints(&self) -> impl Iterator<Item = &Cell> {
        self.stack.iter().filter(|cell| cell.value.is_pt_regs())
    }

    /// Keeps only what also holds in `other`. With `gives_up`, a range is dropped and not widened.
    pub fn merge(&mut self, other: &Self, gives_up: bool) {
        let saved = self
            .callers
            .iter_mut()
            .flat_map(|caller| &mut caller.registers);
        for (own, other) in self
            .registers
            .iter_mut()
            .chain(saved)
            .zip(other.all_registers())
        {
            *own = own.merged(*other, gives_up);
        }
        self.stack.retain_mut(|cell| {
            let theirs = other.cell_like(cell);
            cell.value = match theirs {
                Some(value) => cell.value.merged(value, gives_up),
                None if cell.value.is_pt_regs() => cell.value,
                None => Value::ANY,
            };
            cell.value != Value::ANY
        });
        for cell in other.taints() {
            if self.cell_like(cell).is_none() {
                self.remember(*cell);
            }
        }
    }
}

fn registers_of(frame: u8) -> [Value; REGISTERS] {
    let mut registers = [Value::ANY; REGISTERS];
    registers[FRAME_POINTER] = Value::Stack {
        frame,
        offset: Some(0),
    };
    registers
}
