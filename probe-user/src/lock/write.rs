//! From layouts to the text of a lock.

use std::fmt::Write as _;

use anyhow::{Result, bail, ensure};

use super::{VERSION, pinnable};
use crate::{
    btf::Bits,
    kernel::Kernel,
    layout::{Body, Member, Page, Presence, Shape, phrase},
};

const HEADER: &str = "\
# Kernel layouts that this project depends on. `kcompat lock` writes them, and
# `kcompat check --lock` fails on a kernel that has others.
# Each line is an offset, a size, a path and a kind. 8:3 is 8 bytes and 3 bits.
";

/// The lock of every item on `page`, down to `depth`.
pub fn write(kernels: &[Kernel], page: &Page, depth: Option<usize>) -> Result<String> {
    let mut text = format!("{HEADER}version {VERSION}\n");
    if let Some(depth) = depth {
        writeln!(text, "depth {depth}")?;
    }
    for item in &page.items {
        let (name, mut layouts) = (&item.name, Vec::<(String, Vec<&str>)>::new());
        for (kernel, presence) in kernels.iter().zip(&item.presence) {
            let label = kernel.label();
            if let Presence::Unknown { why } = presence {
                bail!("{name} cannot be pinned on {label}: {why}");
            }
            ensure!(
                !presence.definitions().is_empty(),
                "{name} cannot be pinned on {label}, whose BTF does not have it; see `kcompat show {name}`"
            );
            for member in pinnable(presence.definitions()) {
                let mut lines = Lines {
                    text: String::new(),
                    limit: depth.unwrap_or(usize::MAX),
                };
                lines.member(member, ".", member.offset, 0)?;
                let is_same = |(other, _): &&mut (String, _)| facts(other).eq(facts(&lines.text));
                match layouts.iter_mut().find(is_same) {
                    Some((_, labels)) => labels.push(label),
                    None => layouts.push((lines.text, vec![label])),
                }
            }
        }
        for (lines, labels) in layouts {
            let (kind, labels) = (item.kind.map_or("", |kind| kind.word()), labels.join(", "));
            write!(
                text,
                "\n[{kind} {}]\n# as on {}\n{lines}",
                word(name)?,
                labels.escape_debug()
            )?;
        }
    }
    Ok(text + "\nend\n")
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
            _ => shape.kind(),
        };
        ensure!(
            !kind.contains(|letter: char| letter.is_control() || letter == '#'),
            "{kind:?} is no name that a lock can hold"
        );
        write!(
            self.text,
            "{:>7} {:>6}  {} {kind}",
            phrase::offset(offset),
            phrase::offset(size),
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
                for placed in shape.opened() {
                    self.member(
                        placed.member,
                        &inner(&placed.member.name),
                        offset + placed.offset,
                        depth + 1,
                    )?;
                }
            }
            Body::Enum { values } => {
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
