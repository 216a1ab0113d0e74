//! Identifies this process's namespaces.

use std::fs;

/// Returns the inode of the namespace of this kind, such as `net`.
pub fn inode(kind: &str) -> Option<u64> {
    // The link reads `KIND:[INODE]`.
    let link = fs::read_link(format!("/proc/self/ns/{kind}")).ok()?;
    link.to_str()?.split(['[', ']']).nth(1)?.parse().ok()
}
