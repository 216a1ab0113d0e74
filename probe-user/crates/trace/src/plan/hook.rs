//! An eBPF program and its attach target.

use std::fmt;

use kcompat_btf::TypeId;
use kcompat_report::Attachment;

/// One of kcompat's eBPF programs, and where to attach it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Hook {
    /// The program's name in the eBPF object.
    pub program: &'static str,
    pub attachment: Attachment,
    /// For fentry and fexit: the target in vmlinux's BTF.
    pub btf_id: Option<TypeId>,
    /// `None` if the read path requires the hook.
    pub group: Option<HookGroup>,
    /// Whether no other hook sees the call begin. If the kernel skips such a hook, only its missed
    /// counter shows the loss.
    pub is_only_entry_hook: bool,
}

/// Optional hooks that are attached and detached together.
#[derive(Clone, Copy, Debug, Eq)]
pub struct HookGroup {
    /// Identifies the group within its read path.
    pub id: &'static str,
    /// What the user loses without the group, for messages.
    pub impact: &'static str,
    /// Whether calls go unseen without the group, and do not just lack a field.
    pub sees_calls: bool,
}

impl HookGroup {
    /// Returns a group that adds a field to calls that are recorded anyway.
    pub const fn detail(id: &'static str, impact: &'static str) -> Self {
        Self {
            id,
            impact,
            sees_calls: false,
        }
    }

    /// Returns a group that sees one of the ways in which the read path is called.
    pub const fn route(id: &'static str, impact: &'static str) -> Self {
        Self {
            id,
            impact,
            sees_calls: true,
        }
    }
}

impl PartialEq for HookGroup {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.attachment.fmt(f)
    }
}
