//! Tells the three kinds of call apart.

use kcompat_releases::uapi::Helper;

use crate::{
    diagnostic::VerifierFault,
    program::{Reference, insn::Insn},
    verifier::model::{
        stop::{Step, Stop, require},
        verifier::Verifier,
    },
};

impl Verifier<'_> {
    /// Returns whether the path goes on after the call.
    pub fn call(&mut self, insn: Insn) -> Step<bool> {
        require(!insn.uses_src() && insn.dst == 0, || {
            VerifierFault::InvalidOperand
        })?;
        match (self.object.references[self.at], insn.helper()) {
            (Reference::Function(function), _) => self.call_subprogram(function)?,
            (Reference::Extern(index), _) => return self.call_kfunc(index),
            (_, Some(number)) if insn.offset == 0 => {
                self.call_helper(Helper::from_number(number).ok_or(Stop::Unresolved)?)?
            }
            _ => return Err(VerifierFault::InvalidOperand.into()),
        }
        Ok(true)
    }
}
