//! Which instructions a kernel accepts.

use kcompat_releases::releases;
use kcompat_report::{Code, Finding};

use super::Target;
use crate::program::insn::{Insn, alu, class, jump, mode};

const OLDER_CPU: &str = "build for an older instruction set, as -mcpu=v1 to v3 choose";

/// The kernel refuses these wherever they stand, even in code that can never run.
pub(super) fn if_present(target: &Target<'_>, insn: Insn) -> Option<Finding> {
    use releases::*;
    let is_atomic = insn.class() == class::STX && insn.mode() == mode::ATOMIC;
    let (ability, help): (Ability, _) = match (insn.class(), insn.op()) {
        _ if is_atomic && insn.imm >= 0x100 => (ACQUIRE_RELEASE, OLDER_CPU),
        _ if is_atomic && insn.imm != 0 => (
            ATOMICS,
            "leave the result of __sync_fetch_and_add unused, and build with -mcpu=v2",
        ),
        _ if insn.is_indirect_jump() => (INDIRECT_JUMP, "build with -fno-jump-tables"),
        (class::LDX, _) if insn.mode() == mode::MEMSX => (SIGNED_LOAD, OLDER_CPU),
        (class::ALU64, alu::END) => (BYTE_SWAP, OLDER_CPU),
        (class::JMP32, jump::JA) => return long_jump(target),
        (class::JMP32, _) => (JUMP_32, OLDER_CPU),
        (class::JMP, jump::MAY_GOTO) => {
            (MAY_GOTO, "bound the loop with a counter, or use bpf_loop")
        }
        (class::JMP, jump::JLT | jump::JLE | jump::JSLT | jump::JSLE) => (LESS_THAN, OLDER_CPU),
        _ => return None,
    };
    target.require(ability, Code::InstructionMissing, help)
}

fn long_jump(target: &Target<'_>) -> Option<Finding> {
    let failure = target.require(releases::LONG_JUMP, Code::InstructionMissing, OLDER_CPU)?;
    let versions = [
        target.kernel.version(),
        target
            .kernel
            .config()
            .and_then(|config| config.version().cloned()),
    ];
    let updates = versions
        .iter()
        .flatten()
        .filter(|version| version.series() == (6, 1));
    match updates.map(|version| version.patch()).max() {
        Some(releases::LONG_JUMP_IN_6_1..) => None,
        Some(_) => Some(Target::table_doubt().soften(failure)),
        // Without a release, nothing shows which update of 6.1 it is.
        None if versions == [None, None] && target.level.highest >= releases::Release(6, 1) => {
            Some(Target::level_doubt().finding(failure.code, "the kernel may lack long jumps"))
        }
        None => Some(failure),
    }
}

/// These have the code of an older instruction, and only the verifier's walk tells them apart.
pub(super) fn if_reached(target: &Target<'_>, insn: Insn) -> Option<Finding> {
    let ability = match (insn.op(), insn.offset) {
        _ if !insn.is_arithmetic() => return None,
        (alu::DIV | alu::MOD, 1) => releases::SIGNED_DIVISION,
        (alu::MOV, 1) => releases::ARENA_CAST,
        (alu::MOV, 8 | 16 | 32) => releases::SIGNED_MOVE,
        _ => return None,
    };
    target.require(ability, Code::InstructionMissing, OLDER_CPU)
}
