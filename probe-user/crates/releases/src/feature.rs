//! The eBPF features that a kernel's files do not reveal, and the release that added each.

use crate::release::{Release, ReleaseRange};

/// Something that the verifier or a hook accepts from some release on.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Feature {
    /// A stable identifier. In kebab case, it is the subject of findings about the feature.
    pub name: &'static str,
    /// The first release that is known to have the feature.
    pub since: Release,
    /// The last release that is known to lack the feature, where `since` is only an upper bound.
    pub absent_in: Option<Release>,
    /// A noun phrase for messages.
    pub description: &'static str,
}

impl ReleaseRange {
    /// Whether the kernel has `feature`; `None` if only some releases of the range may have it.
    pub fn has(self, feature: Feature) -> Option<bool> {
        match (self.reaches(feature.since), feature.absent_in) {
            (Some(false), Some(absent_in)) if self.highest > absent_in => None,
            (has, _) => has,
        }
    }
}

/// Defines a constant for each `NAME (since) "description";`. Where the exact release is not known,
/// `after (absent_in)` follows `(since)`.
macro_rules! features {
    (@absent) => { None };
    (@absent $release:tt) => { Some(Release $release) };
    ($($(#[$doc:meta])* $name:ident $since:tt $(after $absent:tt)? $description:literal;)*) => {$(
        $(#[$doc])*
        pub const $name: Feature = Feature {
            name: stringify!($name),
            since: Release $since,
            absent_in: features!(@absent $($absent)?),
            description: $description,
        };
    )*};
}

// Instructions: `bpf_opcode_in_insntable` in kernel/bpf/core.c, and the checks of reserved fields
// in kernel/bpf/verifier.c.
features! {
    LESS_THAN (4, 14) "jumps on less-than";
    JUMP_32 (5, 1) "32-bit jumps";
    ATOMICS (5, 12) "atomic instructions other than a plain add";
    SIGNED_LOAD (6, 6) "sign-extending loads";
    SIGNED_MOVE (6, 6) "sign-extending moves";
    SIGNED_DIVISION (6, 6) "signed division";
    BYTE_SWAP (6, 6) "unconditional byte swaps";
    LONG_JUMP (6, 6) "long jumps";
    MAY_GOTO (6, 9) "may_goto";
    ARENA_CAST (6, 9) "casts between address spaces";
    ACQUIRE_RELEASE (6, 15) "load-acquire and store-release";
    INDIRECT_JUMP (6, 19) "indirect jumps";
}

/// The stable series that [`LONG_JUMP`] was backported to, and an update that is known to have it.
pub const LONG_JUMP_BACKPORT: (Release, u64) = (Release(6, 1), 176);

// Program structure: kernel/bpf/verifier.c, and `BPF_PSEUDO_*` in include/uapi/linux/bpf.h.
features! {
    SUBPROGRAMS (4, 16) "calls of subprograms";
    GLOBAL_DATA (5, 2) "global variables";
    PER_CPU_DATA (7, 3) after (6, 18) "per-CPU global variables";
    LARGE_PROGRAMS (5, 2) "programs of more than 4,096 instructions";
    LOOPS (5, 3) "loops";
    TYPED_KSYMS (5, 10) "typed __ksym variables";
    MODULE_BTF (5, 11) "BTF for modules";
    GLOBAL_FUNCTION_POINTER_ARGUMENTS (5, 12) "global functions that take a pointer";
    CALLBACKS (5, 13) "pointers to functions";
    KFUNCS (5, 13) "calls of kfuncs";
    KFUNC_ADDRESSES (6, 4) "bpf_ksym_exists on a kfunc that it has";
    VOID_GLOBAL_FUNCTIONS (7, 2) after (6, 18) "global functions that return nothing";
}

// What else needs the JIT's support: `bpf_jit_supports_*` in kernel/bpf/core.c.
features! {
    SUBPROGRAM_TAIL_CALLS (5, 10) "tail calls beside subprograms";
    CPU_V4 (6, 6) "the instructions of -mcpu=v4";
    EXCEPTIONS (6, 7) "exceptions";
    ARENAS (6, 9) "arenas";
    FSESSION (7, 0) "fsession programs";
}

/// The most instructions that a program may have without [`LARGE_PROGRAMS`].
pub const MAX_SMALL_PROGRAM: usize = 4096;

// What the verifier tracks: `check_mem_access`, `check_stack_write_fixed_off`,
// `check_stack_range_initialized` and `do_check_subprogs` in kernel/bpf/verifier.c.
features! {
    FROZEN_DATA (5, 5) "constants from read-only data";
    NARROW_SPILLS (5, 16) "narrow spills";
    CLOBBERS_READ_POINTERS (6, 1) "forgetting a spilled pointer that a helper reads";
    STORED_IMMEDIATES (6, 3) "constants stored on the stack";
    LAZY_GLOBAL_FUNCTIONS (6, 8) "leaving out global functions that are not called";
    /// `is_safe_to_compute_dst_reg_range`.
    UNKNOWN_OPERANDS (6, 10) "following OR, XOR and MUL by a number that is not known";
    READ_ONLY_ARGUMENTS (6, 14) "keeping what a helper only reads";
}

// Sleepable programs: `can_be_sleepable` in kernel/bpf/verifier.c.
features! {
    SLEEPABLE (5, 10) "sleepable programs";
    /// They load, whether or not their iterator takes them.
    SLEEPABLE_ITERATORS (5, 10) "sleepable iterators";
    SLEEPABLE_UPROBES (6, 0) "sleepable uprobes";
    SLEEPABLE_STRUCT_OPS (6, 3) "sleepable struct_ops";
    CHECKED_SLEEPABLE_HOOKS (6, 12) after (6, 1) "refusing a sleepable tp_btf program";
    SLEEPABLE_TRACEPOINTS (7, 2) "sleepable tracepoints";
}

// Hooks: `btf_distill_func_proto` and `btf_ctx_access` in kernel/bpf/btf.c, each architecture's
// trampoline in arch/*/net, and `number_of_same_symbols` in kernel/trace/trace_kprobe.c.
features! {
    NOTRACE_CHECK (4, 19) "refusing kprobes on notrace functions";
    SYSFS_BTF (5, 4) "/sys/kernel/btf/vmlinux";
    TRACEPOINT_TYPES (5, 5) "types for tracepoints";
    /// The option `ARCH_HAS_NON_OVERLAPPING_ADDRESS_SPACE`.
    SEPARATE_ADDRESS_SPACES (5, 8) "leaving out bpf_probe_read";
    D_PATH_IN_LSM (5, 11) "bpf_d_path in security hooks";
    INTEGER_POINTER_ARGUMENT (5, 17) "reading an argument that points to an integer";
    XDP_FRAGMENTS (5, 18) "XDP programs for packets in fragments";
    STRUCT_ARGUMENTS (6, 1) "hooks on functions that take a struct by value";
    /// `register_btf_fmodret_id_set`.
    FMODRET_SETS (6, 2) "sets of functions for fmod_ret";
    LINKED_STRUCT_OPS (6, 4) "links for struct_ops";
    MANY_ARGUMENTS (6, 6) "hooks on functions of more than six arguments";
    TRACEPOINT_COOKIES (6, 10) "cookies for tp_btf programs";
    ARM64_STRUCT_ARGUMENTS (6, 12) after (6, 1) "hooks on functions that take a struct by value on arm64";
    CONST_VOID_ARGUMENT (6, 16) "reading an argument that points to const void";
    ARM64_MANY_ARGUMENTS (6, 18) after (6, 12) "hooks on functions of more than eight arguments on arm64";
    UNION_ARGUMENTS (6, 18) after (6, 12) "hooks on functions that take a union by value";
    ANY_POINTER_ARGUMENT (7, 1) "reading an argument that points to any type";
    VMLINUX_SYMBOL_FIRST (7, 1) after (6, 18) "preferring vmlinux's symbol to a module's";
    /// `has_arch_syscall_prefix` in kernel/bpf/verifier.c.
    SYSCALL_HOOKS (7, 2) after (6, 18) "fmod_ret and sleepable hooks on system calls without error injection";
    TRACEPOINT_ARGUMENTS (7, 2) after (6, 18) "bpf_get_func_arg for tp_btf programs";
}

// Maps: `BPF_F_*` in include/uapi/linux/bpf.h, and `check_map_prog_compatibility` in
// kernel/bpf/verifier.c.
features! {
    MAP_ZERO_SEED (5, 0) "BPF_F_ZERO_SEED";
    MAP_PROG_ACCESS (5, 2) "BPF_F_RDONLY_PROG and BPF_F_WRONLY_PROG";
    MAP_MMAPABLE (5, 5) "BPF_F_MMAPABLE";
    MAP_PRESERVE_ELEMS (5, 10) "BPF_F_PRESERVE_ELEMS";
    MAP_INNER_MAP (5, 10) "BPF_F_INNER_MAP";
    SLEEPABLE_RINGS (5, 12) "rings, per-CPU and nested maps in sleepable programs";
    NO_PREALLOC_HASH (6, 1) "hash maps with BPF_F_NO_PREALLOC in perf_event and sleepable programs";
    SLEEPABLE_STORAGE (5, 17) "local storage in sleepable programs";
    SLEEPABLE_QUEUES (6, 12) after (6, 1) "queues and stacks in sleepable programs";
    SLEEPABLE_LOCKS (6, 12) after (6, 1) "spin locks in sleepable programs";
    SLEEPABLE_TRIES (7, 2) after (6, 18) "tries and tail calls in sleepable programs";
    TRACING_TIMERS (7, 2) after (6, 18) "timers in the maps of tracing programs";
    SLEEPABLE_BLOOM_FILTERS (7, 3) "bloom filters in sleepable programs";
    TRACING_RESILIENT_LOCKS (7, 3) "resilient spin locks in the maps of tracing programs";
}

// Creating maps: each type's `map_alloc_check` and `map_alloc`, and `bpf_map_meta_alloc` in
// kernel/bpf/map_in_map.c.
features! {
    LARGE_KEYS (6, 1) after (5, 10) "hash maps with keys of more than 512 bytes";
    LARGE_ARRAY_VALUES (6, 1) after (5, 10) "array values and data sections of more than 1,024 pages";
    LARGE_CGROUP_STORAGE (6, 1) after (5, 10) "cgroup storage of more than a page";
    INNER_SPIN_LOCKS (6, 12) after (6, 1) "spin locks in the maps that a map holds";
    MAP_RB_OVERWRITE (7, 2) after (6, 18) "BPF_F_RB_OVERWRITE";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feature_is_undecided_between_its_known_releases() {
        let has = |minor| ReleaseRange::exactly(Some(Release(6, minor))).has(SLEEPABLE_LOCKS);
        assert_eq!([1, 6, 12].map(has), [Some(false), None, Some(true)]);
    }

    #[test]
    fn a_vendor_kernel_may_have_any_later_feature() {
        let range = ReleaseRange::at_least(Some(Release(4, 18)));
        assert_eq!(range.has(SUBPROGRAMS), Some(true));
        assert_eq!(range.has(LOOPS), None);
    }
}
