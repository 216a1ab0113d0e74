//! Architectures, under Debian's names, and their detection from `struct pt_regs`.

use kcompat_btf::{Btf, Bytes, Kind, Type, TypeId, essential_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kernel's architecture.
#[derive(
    Clone,
    Copy,
    Debug,
    Deserialize,
    Eq,
    Hash,
    JsonSchema,
    Ord,
    PartialEq,
    PartialOrd,
    Serialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Arch {
    Amd64,
    Arm64,
    Armhf,
    I386,
    Ppc64el,
    Riscv64,
    S390x,
}

impl Arch {
    /// Parses Debian's name for an architecture, or one that `uname` and others use.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "amd64" | "x86_64" | "x64" => Self::Amd64,
            "arm64" | "aarch64" => Self::Arm64,
            "armhf" | "arm" | "armv7l" | "armv7" => Self::Armhf,
            "i386" | "i686" => Self::I386,
            "ppc64el" | "ppc64le" | "powerpc64le" => Self::Ppc64el,
            "riscv64" => Self::Riscv64,
            "s390x" => Self::S390x,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Returns a kernel's architecture, judging by the members of its `pt_regs`.
pub(crate) fn detect(btf: &Btf) -> Option<Arch> {
    let mut registers = Vec::new();
    for id in btf.find(Kind::Struct, "pt_regs") {
        collect_members(btf, id, 0, &mut registers);
    }
    let has = |register| registers.contains(&register);
    let is_64_bit = btf.pointer_size() == Bytes(8);
    Some(match (is_64_bit, btf.is_big_endian()) {
        (true, false) if has("orig_ax") => Arch::Amd64,
        (true, false) if has("orig_x0") => Arch::Arm64,
        (true, false) if has("orig_gpr3") => Arch::Ppc64el,
        (true, false) if has("orig_a0") && (has("epc") || has("sepc")) => Arch::Riscv64,
        (true, true) if has("orig_gpr2") => Arch::S390x,
        (false, false) if has("orig_ax") => Arch::I386,
        (false, false) if has("uregs") => Arch::Armhf,
        _ => return None,
    })
}

/// Whether a struct of this name, with or without a CO-RE flavour, holds saved registers.
pub fn is_registers(name: &str) -> bool {
    matches!(
        essential_name(name),
        "pt_regs" | "user_pt_regs" | "user_regs_struct"
    )
}

/// Returns the architectures that an object's struct of saved registers can be of. The list is
/// empty if the struct does not tell.
pub fn of_registers(btf: &Btf, id: TypeId) -> &'static [Arch] {
    let mut names = Vec::new();
    collect_members(btf, id, 0, &mut names);
    of_register_names(&names)
}

/// Like [`of_registers`], given the struct's members. With CO-RE, an object may declare only those
/// that it reads.
pub fn of_register_names(names: &[&str]) -> &'static [Arch] {
    let any = |known: &str| known.split(' ').any(|name| names.contains(&name));
    match () {
        () if any("pstate orig_x0") => &[Arch::Arm64],
        () if any("orig_gpr3 gpr nip") => &[Arch::Ppc64el],
        () if any("psw gprs orig_gpr2") => &[Arch::S390x],
        () if any("uregs") => &[Arch::Armhf],
        () if any("gp") && any("a0") => &[Arch::Riscv64],
        () if any("rdi rsi rdx rcx rax rip rsp rbp orig_rax") => &[Arch::Amd64],
        () if any("edi esi edx ecx eax eip esp ebp orig_eax") => &[Arch::I386],
        () if !any("di si dx cx ax bx bp ip orig_ax") => &[],
        () if any("r8 r9 r10 r11 r12 r13 r14 r15") => &[Arch::Amd64],
        () if any("ds es fs gs") => &[Arch::I386],
        () => &[Arch::Amd64, Arch::I386],
    }
}

/// Returns the only 64-bit architecture on which `offsets` into `pt_regs` include the first
/// argument, and are otherwise all arguments, the result, or the stack, frame, link or instruction
/// pointer.
pub fn of_register_offsets(offsets: &[i32], is_big_endian: bool) -> Option<Arch> {
    /// Indices of 8-byte words, with that of the first argument first.
    const USUAL_WORDS: [(Arch, &[i32]); 5] = [
        (Arch::Amd64, &[14, 13, 12, 11, 9, 8, 7, 10, 15, 4, 16, 19]),
        (
            Arch::Arm64,
            &[0, 1, 2, 3, 4, 5, 6, 7, 8, 29, 30, 31, 32, 34],
        ),
        (Arch::Ppc64el, &[3, 4, 5, 6, 7, 8, 9, 10, 1, 32, 34, 36]),
        (
            Arch::Riscv64,
            &[10, 11, 12, 13, 14, 15, 16, 17, 0, 1, 2, 8, 35],
        ),
        (Arch::S390x, &[5, 6, 7, 8, 9, 10, 2, 14, 17, 18, 19]),
    ];
    let mut matching = USUAL_WORDS.iter().filter(|(arch, words)| {
        (*arch == Arch::S390x) == is_big_endian
            && offsets.iter().any(|offset| offset / 8 == words[0])
            && offsets.iter().all(|offset| words.contains(&(offset / 8)))
    });
    matching
        .next()
        .filter(|_| matching.next().is_none())
        .map(|&(arch, _)| arch)
}

/// Adds the names of a struct's members to `names`, including those inside anonymous members.
fn collect_members<'a>(btf: &'a Btf, id: TypeId, depth: usize, names: &mut Vec<&'a str>) {
    const MAX_NAMES: usize = 1000;
    let Ok(Type::Record { fields, .. }) = btf.get(id) else {
        return;
    };
    for field in fields {
        names.push(field.name);
        if field.name.is_empty() && depth < 4 && names.len() < MAX_NAMES {
            collect_members(btf, field.ty, depth + 1, names);
        }
    }
}
