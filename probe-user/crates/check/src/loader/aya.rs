//! aya 0.14, after `EbpfLoader::load`, and `obj.rs` and `btf/relocation.rs` in aya-obj.

use kcompat_releases::uapi;

use super::{
    construct::Construct,
    rules::{MissingType, ModuleTypes, ResizedLoad, Rules, Scope},
};
use crate::program::section::Section;

pub const RULES: Rules = Rules {
    library: "aya",
    section: |name| Section {
        is_legacy: false,
        ..Section::parse(name)
    },
    refuses,
    default_license: "GPL",
    makes_static: |name, _| ["memcmp", "memcpy", "memmove", "memset"].contains(&name),
    loads_together: false,
    loads_by_default: |_| true,
    extern_scope: Scope::Object,
    program_array_scope: Scope::Users,
    attaches_by_section: false,
    retries_syscall_prefix: false,
    entry_relocation_scope: Scope::Object,
    subprogram_relocation_scope: Scope::Object,
    module_types: ModuleTypes::Never,
    picks_best_candidate: false,
    missing_type: MissingType::Fatal,
    resized_load: ResizedLoad::ResizedOrFatal,
    skips_core_without_btf: true,
};

/// The kinds of section that may go on with anything after a slash.
#[rustfmt::skip]
const KINDS: &[&str] = &[
    "classifier", "fentry", "fentry.s", "fexit", "fexit.s", "flow_dissector", "freplace", "iter",
    "iter.s", "kprobe", "kretprobe", "lirc_mode2", "lsm", "lsm.s", "lsm_cgroup", "perf_event",
    "raw_tp", "raw_tracepoint", "sk_lookup", "sk_msg", "socket", "sockops", "tp", "tp_btf",
    "tracepoint", "uprobe", "uprobe.s", "uretprobe", "uretprobe.s",
];

#[rustfmt::skip]
const CGROUP_HOOKS: &[&str] = &[
    "bind4", "bind6", "connect4", "connect6", "dev", "getpeername4", "getpeername6", "getsockname4",
    "getsockname6", "getsockopt", "post_bind4", "post_bind6", "recvmsg4", "recvmsg6", "sendmsg4",
    "sendmsg6", "setsockopt", "skb", "sock", "sock_create", "sock_release", "sysctl",
];

fn knows_section(name: &str) -> bool {
    let mut parts = name.split('/');
    match (parts.next().unwrap_or_default(), parts.next()) {
        ("xdp" | "xdp.frags", None | Some("cpumap" | "devmap"))
        | ("sk_reuseport", None | Some("migrate"))
        | ("sk_skb", Some("stream_parser" | "stream_verdict"))
        | ("cgroup_skb", Some("ingress" | "egress")) => true,
        ("cgroup", Some(hook)) => CGROUP_HOOKS.contains(&hook),
        (kind, _) => KINDS.contains(&kind),
    }
}

/// Whether it has a Rust type for such a map.
fn knows_map_type(map_type: uapi::MapType) -> bool {
    use uapi::MapType::*;
    !matches!(map_type, StructOps | TaskStorage | UserRingbuf) && (map_type as u32) < (Arena as u32)
}

fn refuses(construct: &Construct) -> bool {
    use Construct::*;
    match construct {
        Section(name) => !knows_section(name),
        DataSection(name) => ![".bss", ".data", ".rodata"]
            .iter()
            .any(|base| name.starts_with(base)),
        // It finds a static map by its section alone, and so may bind another.
        StaticMap { is_used, .. } => *is_used,
        MapType(_, map_type) => !knows_map_type(*map_type),
        StructOps(_)
        | ShortLegacyMap(_)
        | InitialisedProgramArray(_)
        | WideMapMember { .. }
        | NoInnerMap(_)
        | HalfTypedMap(_)
        | UnsizedValue(_)
        | Extern(_)
        | TypeMatches(_)
        | BtfModulePrefix(_)
        | ModuleBtfTarget(_) => true,
        _ => false,
    }
}
