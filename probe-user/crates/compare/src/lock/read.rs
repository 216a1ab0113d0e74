//! From the text of a lock back to layouts.

use std::{iter::Peekable, sync::Arc, vec};

use anyhow::{Context as _, Result, bail, ensure};
use kcompat_btf::{
    Bits, Bytes, Integer, Kind, MAX_DEPTH,
    layout::{Body, Member, Pointee, Shape, Spelling},
};
use kcompat_kernel::lookup::ItemKind;
use kcompat_report::Location;

use super::{Layout, Lock, Pin, VERSION};

const AGAIN: &str = "restore the file, or write it again with `kcompat lock`";

/// A line that is not blank or a comment.
struct Line<'a> {
    number: usize,
    words: Vec<&'a str>,
    comment: &'a str,
}

type Lines<'a> = Peekable<vec::IntoIter<Line<'a>>>;

impl Line<'_> {
    fn refuse(&self, expected: &str) -> anyhow::Error {
        let shown: String = self.words.join(" ").chars().take(60).collect();
        anyhow::anyhow!(
            "line {}: expected {expected}, found {shown:?}; {AGAIN}",
            self.number
        )
    }
}

pub fn parse(name: &str, text: &str) -> Result<Lock> {
    let lines = text.lines().zip(1..).map(|(line, number)| {
        let (facts, comment) = line.split_once('#').unwrap_or((line, ""));
        Line {
            number,
            words: facts.split_whitespace().collect(),
            comment: comment.trim(),
        }
    });
    let mut lines = lines
        .filter(|line| !line.words.is_empty())
        .collect::<Vec<_>>()
        .into_iter()
        .peekable();
    let first = lines
        .next()
        .with_context(|| format!("it is empty, or all one comment; {AGAIN}"))?;
    let version = match first.words[..] {
        ["version", version] => version.parse().ok(),
        _ => None,
    };
    let version = match version {
        Some(version @ 1..=VERSION) => version,
        Some(version @ 1..) => bail!("it is a lock of version {version}; upgrade kcompat"),
        _ => return Err(first.refuse("`version 2`, as a lock begins")),
    };
    let mut lock = Lock {
        name: name.to_owned(),
        version,
        depth: None,
        pins: Vec::new(),
    };
    if let Some(line) = lines.next_if(|line| line.words[0] == "depth") {
        let depth = line.words[1..].concat().parse();
        lock.depth = Some(depth.map_err(|_| line.refuse("`depth N`"))?);
    }
    loop {
        let heading = lines
            .next()
            .with_context(|| format!("it is cut short, as its last line is not `end`; {AGAIN}"))?;
        if heading.words == ["end"] {
            break;
        }
        add(&mut lock, &heading, &mut lines)?;
    }
    if let Some(extra) = lines.next() {
        return Err(extra.refuse("nothing after `end`"));
    }
    ensure!(!lock.pins.is_empty(), "it pins nothing; {AGAIN}");
    Ok(lock)
}

fn add(lock: &mut Lock, heading: &Line<'_>, lines: &mut Lines<'_>) -> Result<()> {
    let text = heading.words.join(" ");
    let inside = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']')?.split_once(' '));
    let (kind, name) = (inside.and_then(|(kind, name)| Some((ItemKind::parse(kind)?, name))))
        .ok_or_else(|| {
            heading.refuse("a heading such as [struct file], or a member of the type above")
        })?;
    let modules = lines.next_if(|line| line.words[0] == "modules");
    let modules = modules.iter().flat_map(|line| &line.words[1..]);
    let modules = modules.map(|&name| name.to_owned()).collect();
    let mut sets = Vec::new();
    if let Some(line) = lines.next_if(|line| line.words[0] == "sets") {
        let numbers = line.words[1..].iter().map(|word| word.parse());
        sets = (numbers.collect::<Result<_, _>>()).map_err(|_| line.refuse("`sets N...`"))?;
    }
    let root = lines.next_if(|line| line.words.get(2) == Some(&"."));
    let root = root.ok_or_else(|| heading.refuse("the line of `.` after this"))?;
    let location = Location {
        file: lock.name.clone(),
        line: heading.number.try_into()?,
        column: 1,
        text: text.clone(),
    };
    let layout = Layout {
        member: member(&root, name, Bits(0), lines, 0, lock.version)?,
        modules,
        sets,
        location,
    };
    match lock
        .pins
        .iter_mut()
        .find(|pin| pin.name == name && pin.kind == kind)
    {
        Some(pin) => pin.layouts.push(layout),
        None => lock.pins.push(Pin {
            name: name.to_owned(),
            kind,
            layouts: vec![layout],
        }),
    }
    Ok(())
}

/// `8`, or `8:3` for 8 bytes and 3 bits.
fn bits(word: &str) -> Option<Bits> {
    let (bytes, bits) = word.split_once(':').unwrap_or((word, "0"));
    Some(
        Bits::from(Bytes(bytes.parse::<u32>().ok()?.into()))
            + Bits(bits.parse::<u8>().ok()?.into()),
    )
}

/// The member of `line`, with the lines that follow it and lie inside it.
fn member(
    line: &Line<'_>,
    name: &str,
    parent: Bits,
    lines: &mut Lines<'_>,
    depth: usize,
    version: u32,
) -> Result<Member> {
    let wrong = || line.refuse("an offset, a size, a path and a kind");
    let [offset, size, path, kind @ ..] = &line.words[..] else {
        return Err(wrong());
    };
    let (offset, size) = bits(offset).zip(bits(size)).ok_or_else(wrong)?;
    ensure!(
        depth <= MAX_DEPTH,
        "line {}: a type is nested more than {MAX_DEPTH} deep, which is the limit",
        line.number
    );
    let start = format!("{}.", path.trim_end_matches('.'));
    let own_name = |path: &str| {
        Some(path.strip_prefix(&start)?.to_owned())
            .filter(|name| !name.is_empty() && !name.contains(['.', '[']))
    };
    let members = |lines: &mut Lines<'_>, parent: Bits| -> Result<Vec<Member>> {
        let mut found = Vec::new();
        while let Some(name) = lines.peek().and_then(|next| own_name(next.words.get(2)?))
            && let Some(next) = lines.next()
        {
            found.push(member(&next, &name, parent, lines, depth + 1, version)?);
        }
        Ok(found)
    };
    let body = match kind {
        ["void"] => Body::Opaque,
        ["integer"] if version == 1 => Body::Integer(None),
        ["float"] => Body::Float { is_int_kind: false },
        ["pointer", "to", to @ ..] if !to.is_empty() => {
            Body::Pointer(Pointee::from_text(to.join(" ")))
        }
        ["struct"] => Body::Record {
            kind: Kind::Struct,
            members: members(lines, offset)?,
        },
        ["union"] => Body::Record {
            kind: Kind::Union,
            members: members(lines, offset)?,
        },
        ["array", len] => {
            let element = lines.next_if(|next| {
                next.words
                    .get(2)
                    .is_some_and(|next| *next == format!("{path}[]"))
            });
            let element = member(
                &element.ok_or_else(|| line.refuse("its element after this"))?,
                "",
                offset,
                lines,
                depth + 1,
                version,
            )?;
            Body::Array {
                len: len.parse().map_err(|_| wrong())?,
                element: element.shape,
            }
        }
        ["enum"] | ["signed" | "unsigned", "enum"] => {
            let mut values = Vec::new();
            while let Some(next) =
                lines.next_if(|next| next.words.len() == 3 && next.words[1] == "=")
            {
                let value = own_name(next.words[0]).zip(next.words[2].parse().ok());
                values.push(value.ok_or_else(|| next.refuse("a value of the enum above"))?);
            }
            Body::Enum {
                values,
                is_signed: (kind.len() == 2).then(|| kind[0] == "signed"),
            }
        }
        ["function"] | ["variadic", "function"] => {
            let mut parameters = members(lines, Bits(0))?.into_iter();
            let returns = Box::new(
                parameters
                    .next()
                    .ok_or_else(|| line.refuse("its result after this"))?,
            );
            Body::Function {
                returns,
                parameters: parameters.collect(),
                variadic: kind.len() == 2,
            }
        }
        _ => {
            let mut integers = Integer::ALL.into_iter().filter(|_| version > 1);
            let found = integers.find(|one| one.words() == kind.join(" "));
            Body::Integer(Some(found.ok_or_else(wrong)?))
        }
    };
    let shape = Shape::new(Bytes(size.0.div_ceil(8)), body);
    let base = if line.comment.is_empty() {
        shape.full_kind()
    } else {
        line.comment.to_owned()
    };
    Ok(Member {
        name: name.to_owned(),
        spelling: Spelling::named(base),
        offset: Bits(
            offset
                .0
                .checked_sub(parent.0)
                .ok_or_else(|| line.refuse("an offset inside the member above"))?,
        ),
        width: size.whole_bytes().is_none().then_some(size),
        shape: Arc::new(shape),
    })
}
