//! From layouts to the text of a lock.

use std::{collections::BTreeSet, fmt::Write as _};

use anyhow::{Result, bail, ensure};
use kcompat_btf::{
    Bits,
    layout::{Body, Member, Shape},
};
use kcompat_kernel::{Kernel, lookup::Presence};

use super::{VERSION, pinnable};
use crate::{
    show::{NameResult, ShowResult},
    type_diff::describe,
};

const HEADER: &str = "\
# Kernel layouts that this project depends on. `kcompat lock` writes them, and
# `kcompat check --lock` fails on a kernel that has others.
# Each line is an offset, a size, a path and a kind. 8:3 is 8 bytes and 3 bits.
";

/// The lock of every item on `page`, down to `depth`.
pub fn write(kernels: &[Kernel], page: &ShowResult, depth: Option<usize>) -> Result<String> {
    let mut text = format!("{HEADER}version {VERSION}\n");
    if let Some(depth) = depth {
        writeln!(text, "depth {depth}")?;
    }
    for item in &page.items {
        let (sections, sets) = sections(kernels, item, depth)?;
        let kind = item.kind.map_or("", |kind| kind.word());
        for (index, section) in sections.iter().enumerate() {
            writeln!(text, "\n[{kind} {}]", word(&item.name)?)?;
            writeln!(text, "# as on {}", section.labels.join(", ").escape_debug())?;
            if !section.is_in_vmlinux {
                let modules = section.modules.iter().map(|module| word(module));
                writeln!(
                    text,
                    "modules {}",
                    modules.collect::<Result<Vec<_>>>()?.join(" ")
                )?;
            }
            if sets.iter().any(|set| set.len() > 1) {
                let own = sets.iter().zip(1..).filter(|(set, _)| set.contains(&index));
                let numbers: Vec<_> = own
                    .map(|(_, number): (_, usize)| number.to_string())
                    .collect();
                writeln!(text, "sets {}", numbers.join(" "))?;
            }
            text += &section.lines;
        }
    }
    Ok(text + "\nend\n")
}

/// One layout of a name, and where it was found.
#[derive(Default)]
struct Section<'a> {
    lines: String,
    labels: Vec<&'a str>,
    modules: BTreeSet<&'a str>,
    is_in_vmlinux: bool,
}

/// The distinct layouts of `item`, and each set of them that one kernel has, by their indices.
fn sections<'a>(
    kernels: &'a [Kernel],
    item: &'a NameResult,
    depth: Option<usize>,
) -> Result<(Vec<Section<'a>>, Vec<BTreeSet<usize>>)> {
    let (mut sections, mut sets) = (Vec::<Section<'a>>::new(), Vec::new());
    for (kernel, presence) in kernels.iter().zip(&item.presence) {
        let (name, label) = (&item.name, kernel.label());
        if let Presence::Unknown { why } = presence {
            bail!("{name} cannot be pinned on {label}: {why}");
        }
        ensure!(
            !presence.definitions().is_empty(),
            "{name} cannot be pinned on {label}, whose BTF does not have it; see `kcompat show {name}`"
        );
        let mut set = BTreeSet::new();
        for definition in item
            .kind
            .iter()
            .flat_map(|&kind| pinnable(kind, presence.definitions()))
        {
            let mut lines = Lines {
                text: String::new(),
                limit: depth.unwrap_or(usize::MAX),
            };
            lines.member(&definition.member, ".", definition.member.offset, 0)?;
            let is_same = |other: &Section<'_>| facts(&other.lines).eq(facts(&lines.text));
            let index = sections.iter().position(is_same).unwrap_or(sections.len());
            if index == sections.len() {
                sections.push(Section {
                    lines: lines.text,
                    ..Section::default()
                });
            }
            let section = &mut sections[index];
            section
                .modules
                .extend(definition.modules.iter().map(String::as_str));
            section.is_in_vmlinux |= definition.modules.is_empty();
            if set.insert(index) {
                section.labels.push(label);
            }
        }
        if !sets.contains(&set) {
            sets.push(set);
        }
    }
    Ok((sections, sets))
}

/// The lines without their comments.
fn facts(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.split("  #").next())
}

/// No name from C needs quoting, and no other may be taken for something else.
fn word(name: &str) -> Result<&str> {
    let is_odd = |letter: char| letter.is_whitespace() || letter.is_control() || letter == '#';
    ensure!(
        !name.contains(is_odd),
        "{name:?} is no name that a lock can hold"
    );
    Ok(name)
}

struct Lines {
    text: String,
    limit: usize,
}

impl Lines {
    /// `depth` is that of what lies inside it.
    fn member(&mut self, member: &Member, path: &str, offset: Bits, depth: usize) -> Result<()> {
        let comment = member.spelling.declare("");
        self.shape(
            &member.shape,
            path,
            (offset, member.size()),
            &comment,
            depth,
        )
    }

    fn shape(
        &mut self,
        shape: &Shape,
        path: &str,
        (offset, size): (Bits, Bits),
        comment: &str,
        depth: usize,
    ) -> Result<()> {
        let kind = match &shape.body {
            Body::Array { len, .. } => format!("array {len}"),
            Body::Function { variadic: true, .. } => "variadic function".to_owned(),
            _ => shape.full_kind(),
        };
        ensure!(
            !kind.contains(|letter: char| letter.is_control() || letter == '#'),
            "{kind:?} is no name that a lock can hold"
        );
        write!(
            self.text,
            "{:>7} {:>6}  {} {kind}",
            describe::offset(offset),
            describe::offset(size),
            word(path)?
        )?;
        if !comment.is_empty() && !kind.ends_with(comment.trim_end_matches(" *")) {
            write!(self.text, "  # {}", comment.escape_debug())?;
        }
        self.text.push('\n');
        let inner = |name: &str| format!("{}.{name}", path.trim_end_matches('.'));
        match &shape.body {
            Body::Array { element, .. } => self.shape(
                element,
                &format!("{path}[]"),
                (offset, element.size.into()),
                "",
                depth.max(1),
            )?,
            _ if depth > self.limit => {}
            Body::Record { .. } => {
                for placed in shape.flat_members() {
                    self.member(
                        placed.member,
                        &inner(&placed.member.name),
                        offset + placed.offset,
                        depth + 1,
                    )?;
                }
            }
            Body::Enum { values, .. } => {
                for (name, value) in values {
                    writeln!(self.text, "{:16}{} = {value}", "", word(&inner(name))?)?;
                }
            }
            Body::Function {
                returns,
                parameters,
                ..
            } => {
                self.member(returns, &inner("return"), Bits(0), depth + 1)?;
                for (index, parameter) in parameters.iter().enumerate() {
                    let name = if parameter.name.is_empty() {
                        &format!("arg{index}")
                    } else {
                        &parameter.name
                    };
                    self.member(parameter, &inner(name), Bits(0), depth + 1)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
