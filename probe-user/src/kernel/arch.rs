//! Telling a kernel's architecture from its types.

use crate::{
    btf::{Btf, Bytes, Kind, Type, TypeId},
    source::Arch,
};

/// The architecture, by the names that it gives to its saved registers.
pub fn detect(btf: &Btf) -> Option<Arch> {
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

/// The architecture whose registers an eBPF object was compiled against, if it has them.
pub fn of_object(btf: &Btf) -> Option<Arch> {
    let mut registers = Vec::new();
    let names = ["pt_regs", "user_pt_regs", "user_regs_struct"];
    for id in names.iter().flat_map(|name| btf.find(Kind::Struct, name)) {
        collect_members(btf, id, 0, &mut registers);
    }
    let has = |register| registers.contains(&register);
    Some(match () {
        () if has("r15") && (has("orig_ax") || has("orig_rax")) => Arch::Amd64,
        () if has("orig_ax") || has("orig_eax") => Arch::I386,
        () if has("pstate") => Arch::Arm64,
        () if has("orig_gpr3") => Arch::Ppc64el,
        () if has("a0") && has("gp") => Arch::Riscv64,
        () if has("psw") => Arch::S390x,
        () if has("uregs") => Arch::Armhf,
        () => return None,
    })
}

fn collect_members<'a>(btf: &'a Btf, id: TypeId, depth: usize, names: &mut Vec<&'a str>) {
    const MOST: usize = 1000;
    let Ok(Type::Record { fields, .. }) = btf.get(id) else {
        return;
    };
    for field in fields {
        names.push(field.name);
        if field.name.is_empty() && depth < 4 && names.len() < MOST {
            collect_members(btf, field.ty, depth + 1, names);
        }
    }
}
