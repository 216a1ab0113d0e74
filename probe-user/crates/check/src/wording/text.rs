//! The parts that a message is made of.

/// A problem in English.
pub struct Text {
    pub message: String,
    /// Shown only if the problem is certain. Otherwise the help says how to supply the evidence.
    pub help: String,
}

pub fn text(message: impl Into<String>, help: impl Into<String>) -> Text {
    Text {
        message: message.into(),
        help: help.into(),
    }
}

/// Returns the text of a problem that is only ever reported as uncertain.
pub fn uncertain(message: impl Into<String>) -> Text {
    text(message, "")
}

/// The verbs of a certain or an uncertain statement.
#[derive(Clone, Copy)]
pub struct Mood {
    pub is_certain: bool,
    pub has_no: &'static str,
    pub lacks: &'static str,
    pub is_not: &'static str,
}

impl Mood {
    pub const CERTAIN: Self = Self {
        is_certain: true,
        has_no: "has no",
        lacks: "lacks",
        is_not: "is not",
    };
    /// The kernel certainly lacks a name, which may never have been meant as a target.
    pub const ASSUMED: Self = Self {
        is_certain: false,
        ..Self::CERTAIN
    };
    pub const UNCERTAIN: Self = Self {
        is_certain: false,
        has_no: "may have no",
        lacks: "may lack",
        is_not: "may not be",
    };

    pub fn choose<T>(self, certain: T, uncertain: T) -> T {
        if self.is_certain { certain } else { uncertain }
    }
}

pub const ADD_CONFIG: &str = "put the kernel's config beside its vmlinux, as `config`";
pub const GIVE_WHOLE_BTF: &str = "give the kernel's whole BTF";
pub const GIVE_PACKAGES: &str =
    "give the kernel's packages, or a fixture made with `kcompat import host` where it runs";
pub const KEEP_RUST_DEBUG_INFO: &str =
    "build it with -C debuginfo=2 -C link-arg=--btf, and check it before it is stripped";
pub const USE_KPROBE: &str =
    "use a kprobe on this kernel, and list the two as alternatives in kcompat.toml";
pub const DO_WITHOUT: &str = "do without it on this kernel";
