//! eBPF instructions. See `Documentation/bpf/standardization/instruction-set.rst` in the kernel.

/// One 8-byte slot. The second slot of an `ld_imm64` has the code 0.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Insn {
    pub code: u8,
    pub dst: u8,
    pub src: u8,
    pub offset: i16,
    pub imm: i32,
    /// Whether this is a jump target, where the analysis compares states to prune them.
    pub is_prune_point: bool,
}

pub mod class {
    pub const LD: u8 = 0;
    pub const LDX: u8 = 1;
    pub const ST: u8 = 2;
    pub const STX: u8 = 3;
    pub const ALU: u8 = 4;
    pub const JMP: u8 = 5;
    pub const JMP32: u8 = 6;
    pub const ALU64: u8 = 7;
}

pub mod alu {
    pub const ADD: u8 = 0x00;
    pub const SUB: u8 = 0x10;
    pub const MUL: u8 = 0x20;
    pub const DIV: u8 = 0x30;
    pub const OR: u8 = 0x40;
    pub const AND: u8 = 0x50;
    pub const LSH: u8 = 0x60;
    pub const RSH: u8 = 0x70;
    pub const NEG: u8 = 0x80;
    pub const MOD: u8 = 0x90;
    pub const XOR: u8 = 0xa0;
    pub const MOV: u8 = 0xb0;
    pub const ARSH: u8 = 0xc0;
    pub const END: u8 = 0xd0;
}

pub mod jump {
    pub const JA: u8 = 0x00;
    pub const JEQ: u8 = 0x10;
    pub const JGT: u8 = 0x20;
    pub const JGE: u8 = 0x30;
    pub const JSET: u8 = 0x40;
    pub const JNE: u8 = 0x50;
    pub const JSGT: u8 = 0x60;
    pub const JSGE: u8 = 0x70;
    pub const CALL: u8 = 0x80;
    pub const EXIT: u8 = 0x90;
    pub const JLT: u8 = 0xa0;
    pub const JLE: u8 = 0xb0;
    pub const JSLT: u8 = 0xc0;
    pub const JSLE: u8 = 0xd0;
    pub const MAY_GOTO: u8 = 0xe0;
}

pub mod mode {
    pub const ABS: u8 = 0x20;
    pub const IND: u8 = 0x40;
    pub const MEM: u8 = 0x60;
    pub const MEMSX: u8 = 0x80;
    pub const ATOMIC: u8 = 0xc0;
}

/// The number of registers, including the one that newer kernels have for arguments on the stack.
pub const REGISTERS: usize = 12;
/// `BPF_COMPLEXITY_LIMIT_INSNS`: the most instructions that the verifier processes for one program.
pub const MAX_VERIFIED_INSNS: usize = 1_000_000;
const LD_IMM64: u8 = 0x18;
const PSEUDO_CALL: u8 = 1;

impl Insn {
    pub fn decode(bytes: [u8; 8], is_big_endian: bool) -> Self {
        let [code, registers, a, b, c, d, e, f] = bytes;
        let (low, high) = (registers & 0xf, registers >> 4);
        let (dst, src, offset, imm) = if is_big_endian {
            (high, low, [b, a], [f, e, d, c])
        } else {
            (low, high, [a, b], [c, d, e, f])
        };
        Self {
            code,
            dst,
            src,
            offset: i16::from_le_bytes(offset),
            imm: i32::from_le_bytes(imm),
            is_prune_point: false,
        }
    }

    pub fn class(self) -> u8 {
        self.code & 0x07
    }

    /// Returns the operation of an ALU or jump instruction.
    pub fn op(self) -> u8 {
        self.code & 0xf0
    }

    /// Returns the mode of a load or a store.
    pub fn mode(self) -> u8 {
        self.code & 0xe0
    }

    /// Whether the second operand is a register, and not `imm`.
    pub fn uses_src(self) -> bool {
        self.code & 0x08 != 0
    }

    /// Returns the number of bytes that a load or a store accesses.
    pub fn size(self) -> u8 {
        [4, 2, 1, 8][usize::from(self.code >> 3 & 3)]
    }

    pub fn is_arithmetic(self) -> bool {
        matches!(self.class(), class::ALU | class::ALU64)
    }

    pub fn is_memory(self) -> bool {
        matches!(self.class(), class::LDX | class::ST | class::STX)
    }

    pub fn is_jump(self) -> bool {
        matches!(self.class(), class::JMP | class::JMP32)
    }

    pub fn is_ld_imm64(self) -> bool {
        self.code == LD_IMM64
    }

    /// Returns the number of slots that the instruction takes.
    pub fn slots(self) -> usize {
        1 + usize::from(self.is_ld_imm64())
    }

    /// Whether this is a valid second slot of an `ld_imm64`.
    pub fn is_second_half(self) -> bool {
        (self.code, self.dst, self.src, self.offset) == (0, 0, 0, 0)
    }

    /// Whether any version of the instruction set has the opcode.
    pub fn has_known_opcode(self) -> bool {
        match (self.class(), self.op()) {
            (class::LD, _) => {
                self.is_ld_imm64()
                    || (matches!(self.mode(), mode::ABS | mode::IND) && self.size() < 8)
            }
            (class::LDX, _) if self.mode() == mode::MEMSX => self.size() < 8,
            (class::LDX | class::ST, _) => self.mode() == mode::MEM,
            (class::STX, _) => matches!(self.mode(), mode::MEM | mode::ATOMIC),
            (class::ALU | class::ALU64, alu::NEG)
            | (class::ALU64, alu::END)
            | (class::JMP, jump::EXIT | jump::MAY_GOTO)
            | (class::JMP32, jump::JA) => !self.uses_src(),
            (class::ALU | class::ALU64, op) => op <= alu::END,
            (class::JMP32, jump::CALL | jump::EXIT) => false,
            (_, op) => op <= jump::JSLE,
        }
    }

    pub fn is_call(self) -> bool {
        self.is_jump() && self.op() == jump::CALL
    }

    pub fn is_subprogram_call(self) -> bool {
        self.is_call() && self.src == PSEUDO_CALL
    }

    /// Returns the number of the helper, if this is a helper call.
    pub fn helper(self) -> Option<i32> {
        (self.is_call() && self.src == 0 && !self.uses_src()).then_some(self.imm)
    }

    /// Whether this jumps to an address in a register.
    pub fn is_indirect_jump(self) -> bool {
        self.class() == class::JMP && self.op() == jump::JA && self.uses_src()
    }

    /// Whether control never falls through to the next instruction.
    pub fn ends_block(self) -> bool {
        self.is_jump() && matches!(self.op(), jump::JA | jump::EXIT)
    }

    /// Returns the target of a direct jump at `at`. It may lie outside the code.
    pub fn target(self, at: usize) -> Option<usize> {
        let distance = match (self.class(), self.op()) {
            _ if !self.is_jump() || self.is_indirect_jump() => return None,
            (_, jump::CALL | jump::EXIT) => return None,
            (class::JMP32, jump::JA) => self.imm as isize,
            _ => self.offset.into(),
        };
        Some((at + 1).wrapping_add_signed(distance))
    }
}
