//! Finds the instructions that the verifier reaches on one kernel, and the memory that they read.
//!
//! This is an abstract interpreter modelled on the verifier. It follows one path at a time with a
//! state of the registers and the stack, and skips a branch that the load-time constants rule out.
//! At a jump target it prunes a state that an earlier one subsumes. Unlike the verifier, it joins
//! states once too many have met there, and then widens them, so that every loop ends quickly.

mod call;
mod facts;
mod helper;
mod interpreter;
mod limit;
mod memory;
mod pt_regs;
mod reachability;
mod scalar;
mod state;
mod step;
mod summary;
mod value;

pub use self::{
    facts::{ContextWord, DataSource, LoadFacts, PtRegsSource, VerifierFeatures},
    helper::TASK_PT_REGS,
    interpreter::analyze,
    limit::Limit,
    pt_regs::pt_regs_use,
    reachability::{
        AddressBase, ContextCast, ContextRead, FixedRead, InvalidAccess, PtRegsUse, Reachability,
    },
    scalar::{Origin, Scalar},
};
