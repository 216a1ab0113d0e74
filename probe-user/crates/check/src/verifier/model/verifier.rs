//! One run of the model over one program, and the operations that every rule needs.

use std::cell::OnceCell;

use foldhash::HashMap;
use kcompat_releases::{
    NEWEST,
    feature::Feature,
    uapi::{AttachType, ProgramType},
    verifier as rule,
};

use super::{
    checkpoints::Checkpoints,
    maps::Maps,
    state::{FRAME_POINTER, State},
    stop::{Step, Stop, require},
    types::Types,
    usage::{Usage, Use},
    value::{Id, MapId, Ty, Value},
};
use crate::{
    diagnostic::{FeatureUser, ModelGap, Pointee, Problem, VerifierFault},
    load::ProgramLoad,
    program::Object,
    verifier::env::LoadEnv,
};

pub struct Verifier<'a> {
    pub load: &'a ProgramLoad<'a>,
    pub object: &'a Object,
    pub env: &'a LoadEnv<'a>,
    pub program_type: ProgramType,
    pub attach_type: Option<AttachType>,
    pub types: Types<'a>,
    pub maps: Maps<'a>,
    /// The greatest number that a CPU is taken to have.
    pub last_cpu: i64,
    pub reads_cpu_number: bool,
    pub is_btf_refused: OnceCell<bool>,

    /// The instruction that is being verified.
    pub at: usize,
    pub state: State,
    /// The other sides of the branches on the current path.
    pub waiting: Vec<State>,
    pub checkpoints: Checkpoints,
    pub usage: Usage,
    pub last_id: Id,
    pub steps: usize,

    /// The global functions and the timers' callbacks that are reached, to be verified on their own.
    pub roots: Vec<Root>,
    /// How many bytes of stack each function uses.
    pub stack_sizes: HashMap<usize, i64>,
    /// The type of pointer that each load or store first went through.
    pub accessed: HashMap<usize, Ty>,
    /// The map that each call of `bpf_for_each_map_elem` first got.
    pub iterated_maps: HashMap<usize, MapId>,
}

/// A function that is verified apart from its callers.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Root {
    Global(usize),
    Timer(usize, MapId),
    ExceptionHandler(usize),
}

impl Verifier<'_> {
    pub fn has(&self, feature: Feature) -> bool {
        self.env.has(feature)
    }

    pub fn require_feature(&self, feature: Feature, user: impl FnOnce() -> FeatureUser) -> Step {
        require(self.has(feature), || {
            Stop::Lacks(Problem::Feature(feature, user()).fail().into())
        })
    }

    /// Stops on a kernel that is newer than the tables, for rules that change between releases.
    pub fn require_known_release(&self) -> Step {
        require(!self.load.facts.releases.is_beyond_tables(), || {
            ModelGap::NewerKernel(NEWEST)
        })
    }

    /// Stops where the outcome rests on a variable's bounds, and the kernel tracks those otherwise.
    pub fn require_modern_bounds(&self, value: &Value) -> Step {
        let is_modelled = value.bounds.value().is_some() || self.has(rule::SUBREGISTER_BOUNDS);
        require(is_modelled, || ModelGap::OldBounds)
    }

    pub fn caller(&self) -> (ProgramType, Option<AttachType>) {
        (self.program_type, self.attach_type)
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// Returns `value` as one that a null check has to precede, if `may_be_null`.
    pub fn or_null(&mut self, value: Value, may_be_null: bool) -> Value {
        let id = if may_be_null { self.new_id() } else { value.id };
        Value {
            may_be_null,
            id,
            ..value
        }
    }

    pub fn read(&mut self, register: u8) -> Step<Value> {
        let value = self.state.frame().registers.get(usize::from(register));
        let value = *value.ok_or(ModelGap::Instruction)?;
        require(value.ty != Ty::Unset, || {
            VerifierFault::UnsetRegister(register)
        })?;
        self.usage.mark(value.node, Use::Read);
        Ok(value)
    }

    pub fn write(&mut self, register: u8, value: Value) -> Step {
        let register = usize::from(register);
        require(register <= FRAME_POINTER, || ModelGap::Instruction)?;
        require(register < FRAME_POINTER, || {
            VerifierFault::FramePointerWritten
        })?;
        self.state.frame_mut().registers[register] = value;
        Ok(())
    }

    /// Notes that the path depends on the exact bounds of `value`.
    pub fn need(&mut self, value: &Value) {
        if value.is_scalar() {
            self.usage.mark(value.node, Use::Precise);
        }
    }

    /// Returns the scalar in `register` for a copy, with an id that links the two.
    pub fn link(&mut self, register: u8) -> Value {
        let mut value = self.state.frame().registers[usize::from(register)];
        if value.is_scalar()
            && value.bounds.value().is_none()
            && (value.id == 0 || value.offset != 0)
        {
            (value.id, value.offset) = (self.new_id(), 0);
            self.state.frame_mut().registers[usize::from(register)] = value;
        }
        value
    }

    /// Puts a call's result in `r0`, and clears the registers that a call does not keep.
    pub fn set_result(&mut self, result: Value) {
        let registers = &mut self.state.frame_mut().registers;
        registers[1..=5].fill(Value::UNSET);
        registers[0] = result;
    }

    pub fn pointee(&self, value: &Value) -> Pointee {
        let name = |id| self.maps.name(id).to_owned();
        match value.ty {
            Ty::Unset | Ty::Scalar => Pointee::Number,
            Ty::Context => Pointee::Context,
            Ty::Stack { .. } | Ty::Iterator(_) => Pointee::Stack,
            Ty::MapValue(MapId::Data(_) | MapId::Kconfig(_)) => Pointee::GlobalData,
            Ty::Map(id) => Pointee::Map(name(id)),
            Ty::MapKey(id) => Pointee::MapKey(name(id)),
            Ty::MapValue(id) => Pointee::MapValue(name(id)),
            Ty::Packet { .. } => Pointee::Packet,
            Ty::PacketEnd => Pointee::PacketEnd,
            Ty::Socket(_) => Pointee::Socket,
            Ty::FlowKeys | Ty::Memory { .. } | Ty::Buffer { .. } => Pointee::Memory,
            Ty::Struct(id, _) => Pointee::Struct(self.types.name(id).to_owned()),
            Ty::Function(_) => Pointee::Function,
            Ty::ConstDynptr(_) | Ty::Dynptr { .. } => Pointee::Dynptr,
        }
    }

    /// Stops with the fault that `fault` makes of what `value` points to, unless `holds`.
    pub fn check(&self, holds: bool, fault: fn(Pointee) -> VerifierFault, value: &Value) -> Step {
        require(holds, || fault(self.pointee(value)))
    }
}
