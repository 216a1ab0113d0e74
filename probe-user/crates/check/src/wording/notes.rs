//! The notes below a message.

use std::ops::Range;

use crate::diagnostic::Note;

pub fn note(note: &Note) -> String {
    match note {
        Note::MemberDeclaration(declaration) => format!("it has `{declaration}`"),
        Note::SymbolDeclaration(declaration) => format!("it is `{declaration}`"),
        Note::Prototype { name, parameters } => {
            format!("the kernel has `{name}({})`", parameters.join(", "))
        }
        Note::SimilarNames(names) => format!("it has {}", names.join(", ")),
        Note::SimilarMember {
            declaration,
            parent,
            sizes,
        } => {
            let mut text = format!("it has `{declaration}`");
            if let Some(parent) = parent {
                text += &format!(" inside {parent}");
            }
            if let Some((kernel, program)) = sizes {
                text += &format!(", of {kernel} bytes where the program has {program}");
            }
            text
        }
        Note::SimilarEnumerator { name, value } => format!("it has {name} = {value}"),
        Note::NoElement { array, index } => format!("`{array}` has no element {index}"),
        Note::NoMember(name) => format!("the kernel has no {name}"),
        Note::ProgramBytes(range) => format!("the program has {}", bytes(range)),
        Note::KernelBytes(range) => format!("the kernel has {}", bytes(range)),
        Note::KsymNeedsBtf(name) => {
            format!("{name} is a typed __ksym, which needs the kernel's own BTF even if it is weak")
        }
        Note::HelperNeedsBtf(helper) => format!("{helper} needs the kernel's own BTF"),
        Note::SameStructOps(name) => {
            format!("both are members of one {name}, which is registered whole")
        }
        Note::LikelyArch(arch) => format!("its offsets are those of {arch}"),
        Note::AddedIn(release) => format!("it came with Linux {release}"),
        Note::RefusedSibling(name) => {
            format!("the fault is in {name}, which is loaded with it as part of one struct_ops")
        }
        Note::RecordPrefix(len) => format!("only its first {len} bytes are known"),
        Note::NoRecordLayout => {
            "neither its format file nor its class's struct is available".into()
        }
        Note::RecordClassesDiffer => {
            "its format file is not available, and the classes that it can be of differ".into()
        }
        Note::LongestRecord => {
            "that is the longest record of any class that the event can be of".into()
        }
    }
}

pub fn attach_targets(targets: &[String]) -> Option<String> {
    (!targets.is_empty()).then(|| format!("when attached to {}", targets.join(" or ")))
}

fn bytes(range: &Range<u64>) -> String {
    format!(
        "{} bytes at offset {}",
        range.end - range.start,
        range.start
    )
}
