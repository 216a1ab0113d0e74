//! Tells which loader a binary is linked with, by strings that stripping leaves in it.

use memchr::memmem;

use crate::Loader;

/// The loaders' signs. Go programs often link cilium/ebpf for another library's sake, so its sign
/// is the function that parses an object, which the linker drops unless it is used.
const SIGNS: [(Loader, &[&str]); 3] = [
    (
        Loader::Cilium,
        &["github.com/cilium/ebpf.LoadCollectionSpecFromReader"],
    ),
    // A dependency's name, the prefix of libbpf's messages, and a path in libbpf-rs's panics.
    (Loader::Libbpf, &["libbpf.so.", "libbpf: ", "/libbpf-rs"]),
    // Paths in panic messages.
    (Loader::Aya, &["/aya-obj-", "/aya-obj/src/"]),
];

/// Returns the loaders that `binary` shows signs of, the most telling first.
pub fn loaders(binary: &[u8]) -> Vec<Loader> {
    let has = |sign: &&str| memmem::find(binary, sign.as_bytes()).is_some();
    let linked = SIGNS.iter().filter(|(_, signs)| signs.iter().any(has));
    linked.map(|&(loader, _)| loader).collect()
}

/// Returns the one of a binary's `loaders` that loads an object in it.
pub fn choose(loaders: &[Loader], is_built_by_rustc: bool) -> Option<Loader> {
    if is_built_by_rustc && loaders.contains(&Loader::Aya) {
        return Some(Loader::Aya);
    }
    loaders.first().copied()
}
