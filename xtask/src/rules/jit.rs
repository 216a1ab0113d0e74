//! What each architecture's JIT compiler supports.

use anyhow::Result;

use super::{Generator, Rows, Tree};

pub(super) const GENERATOR: Generator = Generator {
    file: "jit.txt",
    header: "# ARCH.FEATURE is there if the JIT compiler of that architecture supports the feature.\n",
    rows,
};

/// Each architecture, and the files of its JIT that any series has.
#[rustfmt::skip]
const JITS: [(&str, &[&str]); 7] = [
    ("amd64", &["x86/net/bpf_jit_comp.c"]),
    ("arm64", &["arm64/net/bpf_jit_comp.c"]),
    ("armhf", &["arm/net/bpf_jit_32.c"]),
    ("i386", &["x86/net/bpf_jit_comp32.c"]),
    ("ppc64el", &["powerpc/net/bpf_jit_comp64.c", "powerpc/net/bpf_jit_comp.c"]),
    ("riscv64", &["riscv/net/bpf_jit_comp64.c", "riscv/net/bpf_jit_core.c"]),
    ("s390x", &["s390/net/bpf_jit_comp.c"]),
];

/// Each feature, and the text that only a JIT with the feature has.
const FEATURES: [(&str, &str); 9] = [
    ("acquire_release", "BPF_LOAD_ACQ"),
    ("arena", "bool bpf_jit_supports_arena("),
    ("atomics", "BPF_CMPXCHG"),
    ("cpu_v4", "BPF_MEMSX"),
    ("exceptions", "bool bpf_jit_supports_exceptions("),
    ("fsession", "bool bpf_jit_supports_fsession("),
    ("indirect_jump", "BPF_JMP | BPF_JA | BPF_X"),
    ("kfunc_call", "bool bpf_jit_supports_kfunc_call("),
    (
        "subprog_tailcalls",
        "bool bpf_jit_supports_subprog_tailcalls(",
    ),
];

fn rows(tree: &Tree) -> Result<Rows> {
    let mut rows = Rows::new();
    for (arch, files) in JITS {
        let paths = files.iter().map(|file| format!("arch/{file}"));
        let texts = (paths.enumerate()).filter(|(index, path)| *index == 0 || tree.has(path));
        let code: String = (texts.map(|(_, path)| tree.read(&path))).collect::<Result<_>>()?;
        let features = FEATURES.iter().filter(|(_, text)| code.contains(text));
        rows.extend(features.map(|(name, _)| (format!("{arch}.{name}"), String::new())));
    }
    Ok(rows)
}
