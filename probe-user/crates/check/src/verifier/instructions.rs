//! The feature that each instruction needs.

use kcompat_releases::{
    Release,
    feature::{self, Feature},
    jit::JitFeature,
};

use crate::{
    diagnostic::{Diagnostic, FeatureUser, MissingEvidence},
    kernel::KernelFacts,
    program::insn::{Insn, alu, class, jump, mode},
};

/// The first `imm` of an atomic instruction that means load-acquire or store-release.
const LOAD_ACQUIRE: i32 = 0x100;

/// Checks for the instructions that the kernel refuses even in code that can never run.
pub fn if_present(facts: &KernelFacts<'_>, insn: Insn) -> Option<Diagnostic> {
    let is_atomic = insn.class() == class::STX && insn.mode() == mode::ATOMIC;
    let feature = match (insn.class(), insn.op()) {
        _ if is_atomic && insn.imm >= LOAD_ACQUIRE => feature::ACQUIRE_RELEASE,
        _ if is_atomic && insn.imm != 0 => feature::ATOMICS,
        _ if insn.is_indirect_jump() => feature::INDIRECT_JUMP,
        (class::LDX, _) if insn.mode() == mode::MEMSX => feature::SIGNED_LOAD,
        (class::ALU64, alu::END) => feature::BYTE_SWAP,
        (class::JMP32, jump::JA) => return check_long_jump(facts),
        (class::JMP32, _) => feature::JUMP_32,
        (class::JMP, jump::MAY_GOTO) => feature::MAY_GOTO,
        (class::JMP, jump::JLT | jump::JLE | jump::JSLT | jump::JSLE) => feature::LESS_THAN,
        _ => return None,
    };
    require(facts, feature)
}

/// Checks for those that share an older instruction's opcode, which the verifier tells apart only
/// when it reaches them.
pub fn if_reached(facts: &KernelFacts<'_>, insn: Insn) -> Option<Diagnostic> {
    let feature = match (insn.op(), insn.offset) {
        _ if !insn.is_arithmetic() => return None,
        (alu::DIV | alu::MOD, 1) => feature::SIGNED_DIVISION,
        (alu::MOV, 1) => feature::ARENA_CAST,
        (alu::MOV, 8 | 16 | 32) => feature::SIGNED_MOVE,
        _ => return None,
    };
    require(facts, feature)
}

/// Requires an instruction of the verifier, and then of the JIT.
fn require(facts: &KernelFacts<'_>, feature: Feature) -> Option<Diagnostic> {
    let in_jit = || {
        facts.require_jit(match feature {
            feature::ACQUIRE_RELEASE => JitFeature::AcquireRelease,
            feature::ATOMICS => JitFeature::Atomics,
            feature::INDIRECT_JUMP => JitFeature::IndirectJump,
            feature::SIGNED_LOAD
            | feature::SIGNED_MOVE
            | feature::SIGNED_DIVISION
            | feature::BYTE_SWAP => JitFeature::CpuV4,
            _ => return None,
        })
    };
    facts
        .require_feature(feature, FeatureUser::Instruction)
        .or_else(in_jit)
}

fn check_long_jump(facts: &KernelFacts<'_>) -> Option<Diagnostic> {
    let failure = facts.require_feature(feature::LONG_JUMP, FeatureUser::Instruction)?;
    let (series, backported_by) = feature::LONG_JUMP_BACKPORT;
    let kernel = facts.kernel;
    let configured = kernel.config().and_then(|config| config.version().cloned());
    let versions = [kernel.version(), configured];
    let updates = versions.iter().flatten().filter_map(|version| {
        let (major, minor) = version.series();
        (Release(major, minor) == series).then(|| version.patch())
    });
    let missing = match updates.max() {
        Some(update) if update >= backported_by => return None,
        Some(_) => Some(MissingEvidence::TableEntry),
        // A kernel without a version may be any update of that series.
        None => (versions == [None, None] && facts.releases.highest >= series)
            .then_some(MissingEvidence::EbpfRelease),
    };
    Some(failure.with_missing(missing))
}
