//! Writes a lock file.

use std::{collections::BTreeSet, fmt::Write as _};

use anyhow::{Result, bail, ensure};
use kcompat_btf::{
    Bits,
    layout::{Body, Member, Shape},
};
use kcompat_kernel::{Kernel, lookup::Presence};

use super::model::{VERSION, pinnable};
use crate::{
    show::{NameResult, ShowResult},
    type_diff::{describe, parameter_names},
};

const HEADER: &str = "\
# Kernel layouts that this project depends on. `kcompat lock` writes them, and
# `kcompat check --lock` fails on a kernel that has others.
# Each line is an offset, a size, a path and a kind. 8:3 is 8 bytes and 3 bits.
";

/// Returns the text of a lock that pins every name in `found`, down to `depth`.
pub fn write(kernels: &[Kernel], found: &ShowResult, depth: Option<usize>) -> Result<String> {
    let mut text = format!("{HEADER}version {VERSION}\n");
    if let Some(depth) = depth {
        writeln!(text, "depth {depth}")?;
    }
    for item in &found.items {
        write_pin(&mut text, kernels, item, depth.unwrap_or(usize::MAX))?;
    }
    Ok(text + "\nend\n")
}

/// One layout of a name, and where it was found.
#[derive(Default)]
struct Section<'a> {
    lines: Vec<Line>,
    kernels: Vec<&'a str>,
    modules: BTreeSet<&'a str>,
    is_in_vmlinux: bool,
}

struct Line {
    content: String,
    /// The member's C type, where the content does not show it. It is not part of the layout.
    comment: Option<String>,
}

fn write_pin(text: &mut String, kernels: &[Kernel], item: &NameResult, depth: usize) -> Result<()> {
    let (sections, sets) = sections(kernels, item, depth)?;
    let kind = item.kind.map_or("", |kind| kind.word());
    for (index, section) in sections.iter().enumerate() {
        writeln!(text, "\n[{kind} {}]", checked_name(&item.name)?)?;
        writeln!(
            text,
            "# as on {}",
            section.kernels.join(", ").escape_debug()
        )?;
        if !section.is_in_vmlinux {
            let modules = section.modules.iter().map(|module| checked_name(module));
            let modules = modules.collect::<Result<Vec<_>>>()?;
            writeln!(text, "modules {}", modules.join(" "))?;
        }
        if sets.iter().any(|set| set.len() > 1) {
            let numbers = (1..=sets.len()).filter(|number| sets[number - 1].contains(&index));
            let numbers: Vec<_> = numbers.map(|number| number.to_string()).collect();
            writeln!(text, "sets {}", numbers.join(" "))?;
        }
        for Line { content, comment } in &section.lines {
            match comment {
                Some(comment) => writeln!(text, "{content}  # {}", comment.escape_debug())?,
                None => writeln!(text, "{content}")?,
            }
        }
    }
    Ok(())
}

/// Returns the distinct layouts of `item`, and the distinct sets of them that one kernel has.
fn sections<'a>(
    kernels: &'a [Kernel],
    item: &'a NameResult,
    max_depth: usize,
) -> Result<(Vec<Section<'a>>, Vec<BTreeSet<usize>>)> {
    let (mut sections, mut sets) = (Vec::<Section<'a>>::new(), Vec::new());
    for (kernel, presence) in kernels.iter().zip(&item.presence) {
        let (name, label) = (&item.name, kernel.label());
        if let Presence::Unknown { why } = presence {
            bail!("{name} cannot be pinned on {label}: {why}");
        }
        let (Some(kind), definitions @ [_, ..]) = (item.kind, presence.definitions()) else {
            bail!(
                "{name} cannot be pinned on {label}, whose BTF does not have it; see `kcompat show {name}`"
            );
        };
        let mut set = BTreeSet::new();
        for definition in pinnable(kind, definitions) {
            let lines = Flattener::lines(&definition.member, max_depth)?;
            let is_same = |other: &Section<'_>| contents(&other.lines).eq(contents(&lines));
            let index = sections.iter().position(is_same).unwrap_or_else(|| {
                sections.push(Section {
                    lines,
                    ..Section::default()
                });
                sections.len() - 1
            });
            let section = &mut sections[index];
            (section.modules).extend(definition.modules.iter().map(String::as_str));
            section.is_in_vmlinux |= definition.modules.is_empty();
            if set.insert(index) {
                section.kernels.push(label);
            }
        }
        if !sets.contains(&set) {
            sets.push(set);
        }
    }
    Ok((sections, sets))
}

fn contents(lines: &[Line]) -> impl Iterator<Item = &str> {
    lines.iter().map(|line| line.content.as_str())
}

/// Rejects a name that would not be read back as one word. The format has no quoting, because no C
/// identifier needs any.
fn checked_name(name: &str) -> Result<&str> {
    ensure!(
        !name.contains(|letter: char| letter.is_whitespace() || ends_content(letter)),
        "{name:?} cannot be stored in a lock"
    );
    Ok(name)
}

fn ends_content(letter: char) -> bool {
    letter.is_control() || letter == '#'
}

/// Flattens a layout into a line for each member.
struct Flattener {
    lines: Vec<Line>,
    max_depth: usize,
}

impl Flattener {
    fn lines(root: &Member, max_depth: usize) -> Result<Vec<Line>> {
        let mut flattener = Self {
            lines: Vec::new(),
            max_depth,
        };
        flattener.member(root, ".", root.offset, 0)?;
        Ok(flattener.lines)
    }

    /// Adds `member` and its children, which lie at `depth`.
    fn member(&mut self, member: &Member, path: &str, offset: Bits, depth: usize) -> Result<()> {
        let spelling = member.spelling.declare("");
        self.line(&member.shape, path, offset, member.size(), spelling)?;
        self.children(&member.shape, path, offset, depth)
    }

    fn line(
        &mut self,
        shape: &Shape,
        path: &str,
        offset: Bits,
        size: Bits,
        spelling: String,
    ) -> Result<()> {
        let kind = match &shape.body {
            Body::Array { len, .. } => format!("array {len}"),
            Body::Function { variadic: true, .. } => "variadic function".to_owned(),
            _ => shape.full_kind(),
        };
        ensure!(
            !kind.contains(ends_content),
            "{kind:?} cannot be stored in a lock"
        );
        let [offset, size] = [offset, size].map(describe::offset);
        let is_redundant = kind.ends_with(spelling.trim_end_matches(" *"));
        self.lines.push(Line {
            content: format!("{offset:>7} {size:>6}  {} {kind}", checked_name(path)?),
            comment: (!is_redundant).then_some(spelling),
        });
        Ok(())
    }

    fn children(&mut self, shape: &Shape, path: &str, offset: Bits, depth: usize) -> Result<()> {
        let child = |name: &str| format!("{}.{name}", path.trim_end_matches('.'));
        match &shape.body {
            Body::Array { element, .. } => {
                let path = format!("{path}[]");
                self.line(element, &path, offset, element.size.into(), String::new())?;
                self.children(element, &path, offset, depth.max(1))?;
            }
            _ if depth > self.max_depth => {}
            Body::Record { .. } => {
                for flat in shape.flat_members() {
                    let path = child(&flat.member.name);
                    self.member(flat.member, &path, offset + flat.offset, depth + 1)?;
                }
            }
            Body::Enum { values, .. } => {
                for (name, value) in values {
                    self.lines.push(Line {
                        content: format!("{:16}{} = {value}", "", checked_name(&child(name))?),
                        comment: None,
                    });
                }
            }
            Body::Function {
                returns,
                parameters,
                ..
            } => {
                self.member(returns, &child("return"), Bits(0), depth + 1)?;
                for (parameter, name) in parameters.iter().zip(parameter_names(parameters)) {
                    self.member(parameter, &child(&name), Bits(0), depth + 1)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
