//! Details that help the reader of a diagnostic, and are no part of its identity.

use std::ops::Range;

use kcompat_kernel::Arch;
use kcompat_releases::{Release, uapi::Helper};

/// A declaration is in C, as `kcompat_btf::layout::declare` spells it.
#[derive(Clone, Debug)]
pub enum Note {
    /// The kernel's declaration of a member.
    MemberDeclaration(String),
    /// The kernel's declaration of a kfunc or a variable.
    SymbolDeclaration(String),
    /// The kernel's prototype of a function or a tracepoint.
    Prototype {
        name: String,
        parameters: Vec<String>,
    },
    /// Functions or events that the kernel has in place of a missing one.
    SimilarNames(Vec<String>),
    SimilarMember {
        declaration: String,
        /// The member that holds it, if it is nested.
        parent: Option<String>,
        /// Its size in the kernel and in the program, if they differ.
        sizes: Option<(u64, u64)>,
    },
    SimilarEnumerator {
        name: String,
        value: i128,
    },
    NoElement {
        array: String,
        index: u32,
    },
    NoMember(String),
    /// Where the program was compiled to read a member.
    ProgramBytes(Range<u64>),
    /// Where the kernel has that member.
    KernelBytes(Range<u64>),

    /// This typed `__ksym` is why the kernel needs its own BTF.
    KsymNeedsBtf(String),
    HelperNeedsBtf(Helper),
    /// The defect is in another member of this struct_ops.
    SameStructOps(String),
    /// The architecture that the offsets of saved registers suggest.
    LikelyArch(Arch),
    /// The first release that has a missing helper.
    AddedIn(Release),
    /// The verifier refused this other program of the same struct_ops.
    RefusedSibling(String),

    /// Only this many bytes of the record's layout are known.
    RecordPrefix(u64),
    NoRecordLayout,
    /// The event can be of several classes, which give different verdicts.
    RecordClassesDiffer,
    /// The event can be of several classes, and the diagnostic is for the longest.
    LongestRecord,
}
