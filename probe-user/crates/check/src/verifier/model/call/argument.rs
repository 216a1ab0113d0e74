//! The checks of arguments, and the bookkeeping of references, that all kinds of call share.

use std::rc::Rc;

use kcompat_releases::verifier::{self as rule, MAX_OFFSET};

use crate::{
    diagnostic::{ArgumentRefusal, CallFault, Expected, ModelGap, VerifierFault},
    verifier::model::{
        fields::{FieldKind, Fields},
        scalar::Bounds,
        stack::Intent,
        stop::{Step, Stop, require},
        value::{Id, MemoryKind, SocketKind, Trust, Ty, Value},
        verifier::Verifier,
    },
};

/// A register that is passed, with its number.
#[derive(Clone, Copy)]
pub struct Argument {
    pub number: u8,
    pub value: Value,
}

impl Verifier<'_> {
    pub fn argument(&mut self, number: u8) -> Step<Argument> {
        Ok(Argument {
            number,
            value: self.read(number)?,
        })
    }

    pub fn refuse_call(&self, fault: CallFault) -> Stop {
        VerifierFault::Call(self.callee_name(), fault).into()
    }

    pub fn unmodelled_call(&self) -> Stop {
        ModelGap::Call(self.callee_name()).into()
    }

    pub fn refuse(&self, argument: &Argument, refusal: ArgumentRefusal) -> Stop {
        self.refuse_call(CallFault::Argument(argument.number, refusal))
    }

    pub fn mismatch(&self, argument: &Argument, expected: Expected) -> Stop {
        self.refuse(
            argument,
            ArgumentRefusal::WrongType(expected, self.pointee(&argument.value)),
        )
    }

    pub fn expect(&self, argument: &Argument, holds: bool, expected: Expected) -> Step {
        require(holds, || self.mismatch(argument, expected))
    }

    pub fn expect_not_null(&self, argument: &Argument) -> Step {
        let refusal = || ArgumentRefusal::MaybeNull(self.pointee(&argument.value));
        require(!argument.value.may_be_null, || {
            self.refuse(argument, refusal())
        })
    }

    pub fn expect_context(&self, argument: &Argument) -> Step {
        self.expect(
            argument,
            argument.value.ty == Ty::Context,
            Expected::Context,
        )?;
        self.check(
            argument.value.is_unmoved(),
            VerifierFault::Moved,
            &argument.value,
        )
    }

    pub fn expect_constant(&mut self, argument: &Argument) -> Step<i64> {
        self.need(&argument.value);
        (argument.value.constant())
            .ok_or_else(|| self.refuse(argument, ArgumentRefusal::NotConstant))
    }

    /// Checks that the argument points to the struct `name`, or to one that begins with it.
    pub fn expect_struct(&mut self, argument: &Argument, name: &str) -> Step {
        let value = &argument.value;
        let fits = match value.ty {
            Ty::Struct(id, _) => {
                self.check(
                    value.bounds == Bounds::ZERO && value.offset >= 0,
                    VerifierFault::Moved,
                    value,
                )?;
                self.types.has_struct_at(id, value.offset.into(), name)
            }
            Ty::Socket(SocketKind::Common) => name == "sock_common",
            Ty::Socket(SocketKind::Full) => matches!(name, "sock" | "sock_common"),
            Ty::Socket(SocketKind::Tcp) => matches!(name, "tcp_sock" | "sock" | "sock_common"),
            Ty::Map(_) => name == "bpf_map",
            _ => false,
        };
        self.expect(argument, fits, Expected::Struct(name.into()))
    }

    /// Checks memory of `size` bytes, which may be null if the size is 0.
    pub fn expect_memory(&mut self, argument: &Argument, size: i64, intent: Intent) -> Step {
        let value = &argument.value;
        if value.is_null() && size == 0 {
            self.need(value);
            return Ok(());
        }
        let is_memory = match value.ty {
            Ty::Stack { .. }
            | Ty::Packet { .. }
            | Ty::MapKey(_)
            | Ty::MapValue(_)
            | Ty::Memory { .. }
            | Ty::Buffer { .. }
            | Ty::Struct(..) => true,
            Ty::Context if self.has_plain_context() => true,
            // Some older verifiers take no bytes of a context, if they do not rewrite its accesses.
            Ty::Context if size == 0 && !self.has(rule::VARIABLE_SYSCALL_CONTEXT) => {
                return Err(self.unmodelled_call());
            }
            _ => false,
        };
        self.expect(argument, is_memory, Expected::Memory)?;
        self.pass_memory(value, size, intent)
    }

    /// Checks memory whose size is the next argument, and returns the greatest size.
    pub fn expect_sized_memory(
        &mut self,
        memory: &Argument,
        size: &Argument,
        may_be_empty: bool,
        intent: Intent,
    ) -> Step<i64> {
        self.expect(size, size.value.is_scalar(), Expected::Number)?;
        self.need(&size.value);
        self.require_modern_bounds(&size.value)?;
        let range = size.value.bounds.wide;
        require(range.smin >= 0 && range.umax < MAX_OFFSET as u64, || {
            self.refuse(size, ArgumentRefusal::Unbounded)
        })?;
        require(may_be_empty || range.umin > 0, || {
            self.refuse(size, ArgumentRefusal::MaybeZero)
        })?;
        // What is not certain to be filled has to be valid before the call.
        let intent = if intent == Intent::Fill && range.umin != range.umax {
            Intent::Update
        } else {
            intent
        };
        self.expect_memory(memory, range.umax as i64, intent)?;
        Ok(range.umax as i64)
    }

    /// Returns the fields of the map's value or the allocated object that `value` points into.
    pub fn fields_behind(&mut self, value: &Value) -> Step<Rc<Fields>> {
        Ok(match value.ty {
            Ty::MapValue(map) => Rc::clone(&self.maps.get(map)?.fields),
            Ty::Struct(id, Trust::Owned | Trust::Linked) => self.maps.fields_of(id.id),
            _ => Rc::default(),
        })
    }

    /// Returns what `select` makes of the special field that the argument points to. `name` is
    /// the type of field that it takes.
    pub fn expect_field<T>(
        &mut self,
        argument: &Argument,
        name: &'static str,
        select: impl Fn(FieldKind) -> Option<T>,
    ) -> Step<T> {
        self.expect_not_null(argument)?;
        let fields = self.fields_behind(&argument.value)?;
        let field = argument
            .value
            .fixed_offset()
            .and_then(|offset| fields.at(offset));
        require(
            field.is_none_or(|field| field.kind != FieldKind::Other),
            || self.unmodelled_call(),
        )?;
        (field.and_then(|field| select(field.kind)))
            .ok_or_else(|| self.mismatch(argument, Expected::Field(name)))
    }

    pub fn acquire(&mut self) -> Id {
        let id = self.new_id();
        self.state.references.push((id, self.at));
        id
    }

    /// Returns `value` with a new reference, which a null result does not hold.
    pub fn acquired(&mut self, value: Value) -> Value {
        let reference = self.acquire();
        let id = if value.may_be_null || value.id != 0 {
            reference
        } else {
            0
        };
        Value {
            reference,
            id,
            ..value
        }
    }

    /// Drops a reference, and with it every pointer that it kept valid.
    pub fn release(&mut self, reference: Id) {
        self.state.references.retain(|&(id, _)| id != reference);
        let is_object = |value: &Value| matches!(value.ty, Ty::Dynptr { .. } | Ty::Iterator(_));
        self.state
            .invalidate(|value| value.reference == reference && !is_object(value));
    }

    /// Checks that the argument can be released, and returns its reference.
    pub fn expect_reference(&self, argument: &Argument) -> Step<Id> {
        self.expect_not_null(argument)?;
        let reference = argument.value.reference;
        require(reference != 0, || {
            self.refuse(argument, ArgumentRefusal::NotAcquired)
        })?;
        let is_unchecked = || {
            matches!(argument.value.ty, Ty::Memory { .. }) && !self.has(rule::UNMOVED_RESERVATIONS)
        };
        self.check(
            argument.value.is_unmoved() || is_unchecked(),
            VerifierFault::Moved,
            &argument.value,
        )?;
        Ok(reference)
    }

    /// Drops the pointers into the packet, which a call may have moved.
    pub fn invalidate_packets(&mut self) {
        self.state.invalidate(|value| {
            matches!(
                value.ty,
                Ty::Packet { .. }
                    | Ty::PacketEnd
                    | Ty::Memory {
                        kind: MemoryKind::PacketSlice { .. },
                        ..
                    }
            )
        });
    }
}
