//! Parses a lock file.

use std::{fs, iter::Peekable, path::Path, sync::Arc, vec};

use anyhow::{Context as _, Error, Result, anyhow, bail, ensure};
use kcompat_btf::{
    Bits, Bytes, Integer, Kind, MAX_DEPTH,
    layout::{Body, Member, Pointee, Shape, Spelling},
};
use kcompat_kernel::{lookup::ItemKind, text};
use kcompat_report::Location;

use super::model::{Lock, Pin, PinnedLayout, VERSION};

const HELP: &str = "restore the file, or write it again with `kcompat lock`";
const MEMBER_LINE: &str = "an offset, a size, a path and a kind";

impl Lock {
    /// Reads the lock file at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let read = || Self::parse(&name, &fs::read(path)?);
        read().with_context(|| name.clone())
    }

    /// Parses the contents of the lock file `name`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        Parser::new(&text::decode(bytes)?)?.lock(name)
    }

    fn add(&mut self, name: String, kind: ItemKind, layout: PinnedLayout) {
        match (self.pins.iter_mut()).find(|pin| pin.name == name && pin.kind == kind) {
            Some(pin) => pin.layouts.push(layout),
            None => self.pins.push(Pin {
                name,
                kind,
                layouts: vec![layout],
            }),
        }
    }
}

/// A line that is not blank or a comment.
struct Line<'a> {
    number: usize,
    words: Vec<&'a str>,
    comment: &'a str,
}

impl<'a> Line<'a> {
    /// Returns the path, if this is a member's line.
    fn path(&self) -> Option<&'a str> {
        self.words.get(2).copied()
    }

    fn expected(&self, expected: &str) -> Error {
        let found: String = self.words.join(" ").chars().take(60).collect();
        anyhow!(
            "line {}: expected {expected}, found {found:?}; {HELP}",
            self.number
        )
    }
}

struct Parser<'a> {
    lines: Peekable<vec::IntoIter<Line<'a>>>,
    version: u32,
}

impl<'a> Parser<'a> {
    /// Splits `text` into lines, and reads the version from the first.
    fn new(text: &'a str) -> Result<Self> {
        let lines = text.lines().zip(1..).map(|(line, number)| {
            let (content, comment) = line.split_once('#').unwrap_or((line, ""));
            Line {
                number,
                words: content.split_whitespace().collect(),
                comment: comment.trim(),
            }
        });
        let lines: Vec<_> = lines.filter(|line| !line.words.is_empty()).collect();
        let mut lines = lines.into_iter().peekable();
        let first =
            (lines.next()).with_context(|| format!("it is empty, or all one comment; {HELP}"))?;
        let version = match first.words[..] {
            ["version", version] => version.parse().ok(),
            _ => None,
        };
        match version {
            Some(version @ 1..=VERSION) => Ok(Self { lines, version }),
            Some(version @ 1..) => bail!("it is a lock of version {version}; upgrade kcompat"),
            _ => Err(first.expected("`version 2`, as a lock begins")),
        }
    }

    fn lock(mut self, name: &str) -> Result<Lock> {
        let depth = self
            .directive("depth")
            .map(|line| (line.words[1..].concat().parse()).map_err(|_| line.expected("`depth N`")));
        let mut lock = Lock {
            name: name.to_owned(),
            version: self.version,
            depth: depth.transpose()?,
            pins: Vec::new(),
        };
        loop {
            let Some(heading) = self.lines.next() else {
                bail!("it is cut short, as its last line is not `end`; {HELP}");
            };
            if heading.words == ["end"] {
                break;
            }
            self.section(&heading, &mut lock)?;
        }
        if let Some(extra) = self.lines.next() {
            return Err(extra.expected("nothing after `end`"));
        }
        ensure!(!lock.pins.is_empty(), "it pins nothing; {HELP}");
        Ok(lock)
    }

    /// Takes the next line if it starts with `keyword`.
    fn directive(&mut self, keyword: &str) -> Option<Line<'a>> {
        self.lines.next_if(|line| line.words[0] == keyword)
    }

    /// Parses the layout under `heading`, and adds it to `lock`.
    fn section(&mut self, heading: &Line<'_>, lock: &mut Lock) -> Result<()> {
        let text = heading.words.join(" ");
        let (kind, name) = parse_heading(&text).ok_or_else(|| {
            heading.expected("a heading such as [struct file], or a member of the type above")
        })?;
        let modules = self.directive("modules");
        let modules = modules.iter().flat_map(|line| &line.words[1..]);
        let sets = self.directive("sets").map_or(Ok(Vec::new()), |line| {
            let numbers = line.words[1..].iter().map(|word| word.parse());
            (numbers.collect::<Result<_, _>>()).map_err(|_| line.expected("`sets N...`"))
        })?;
        let root = self.lines.next_if(|line| line.path() == Some("."));
        let root = root.ok_or_else(|| heading.expected("the line of `.` after this"))?;
        let layout = PinnedLayout {
            member: self.member(&root, name, Bits(0), 0)?,
            modules: modules.map(|&module| module.to_owned()).collect(),
            sets,
            location: Location {
                file: lock.name.clone(),
                line: heading.number.try_into()?,
                column: 1,
                text: text.clone(),
            },
        };
        lock.add(name.to_owned(), kind, layout);
        Ok(())
    }

    /// Parses the member on `line`, and the following lines that lie inside it. `parent` is the
    /// offset of the enclosing member.
    fn member(
        &mut self,
        line: &Line<'_>,
        name: &str,
        parent: Bits,
        depth: usize,
    ) -> Result<Member> {
        let [offset, size, path, kind @ ..] = &line.words[..] else {
            return Err(line.expected(MEMBER_LINE));
        };
        let numbers = parse_bits(offset).zip(parse_bits(size));
        let (offset, size) = numbers.ok_or_else(|| line.expected(MEMBER_LINE))?;
        ensure!(
            depth <= MAX_DEPTH,
            "line {}: a type is nested more than {MAX_DEPTH} deep, which is the limit",
            line.number
        );
        let body = self.body(line, path, kind, offset, depth + 1)?;
        let shape = Shape::new(Bytes(size.0.div_ceil(8)), body);
        let relative = offset.0.checked_sub(parent.0);
        Ok(Member {
            name: name.to_owned(),
            spelling: Arc::new(match line.comment {
                "" => Spelling::named(shape.full_kind()),
                comment => Spelling::named(comment),
            }),
            offset: Bits(
                relative.ok_or_else(|| line.expected("an offset inside the member above"))?,
            ),
            width: size.whole_bytes().is_none().then_some(size),
            shape: Arc::new(shape),
        })
    }

    fn body(
        &mut self,
        line: &Line<'_>,
        path: &str,
        kind: &[&str],
        offset: Bits,
        depth: usize,
    ) -> Result<Body> {
        Ok(match *kind {
            ["void"] => Body::Opaque,
            ["integer"] if self.version == 1 => Body::Integer(None),
            ["float"] => Body::Float { is_int_kind: false },
            ["pointer", "to", _, ..] => Body::Pointer(Pointee::from_text(kind[2..].join(" "))),
            ["struct"] => Body::Record {
                kind: Kind::Struct,
                members: self.members(path, offset, depth)?,
            },
            ["union"] => Body::Record {
                kind: Kind::Union,
                members: self.members(path, offset, depth)?,
            },
            ["array", len] => {
                let element_path = format!("{path}[]");
                let element = self
                    .lines
                    .next_if(|next| next.path() == Some(&element_path));
                let element = element.ok_or_else(|| line.expected("its element after this"))?;
                Body::Array {
                    element: self.member(&element, "", offset, depth)?.shape,
                    len: len.parse().map_err(|_| line.expected(MEMBER_LINE))?,
                }
            }
            ["enum"] | ["signed" | "unsigned", "enum"] => Body::Enum {
                values: self.enumerators(path)?,
                is_signed: (kind.len() == 2).then(|| kind[0] == "signed"),
            },
            ["function"] | ["variadic", "function"] => {
                let mut members = self.members(path, Bits(0), depth)?.into_iter();
                let returns = members.next();
                Body::Function {
                    returns: Box::new(
                        returns.ok_or_else(|| line.expected("its result after this"))?,
                    ),
                    parameters: members.collect(),
                    variadic: kind.len() == 2,
                }
            }
            _ => {
                let mut integers = Integer::ALL.into_iter().filter(|_| self.version > 1);
                let integer = integers.find(|integer| integer.name() == kind.join(" "));
                Body::Integer(Some(integer.ok_or_else(|| line.expected(MEMBER_LINE))?))
            }
        })
    }

    fn members(&mut self, path: &str, offset: Bits, depth: usize) -> Result<Vec<Member>> {
        let mut members = Vec::new();
        while let Some(name) = (self.lines.peek()).and_then(|next| child_name(path, next.path()?))
            && let Some(line) = self.lines.next()
        {
            members.push(self.member(&line, name, offset, depth)?);
        }
        Ok(members)
    }

    fn enumerators(&mut self, path: &str) -> Result<Vec<(String, i128)>> {
        let mut values = Vec::new();
        while let Some(line) = (self.lines).next_if(|next| matches!(next.words[..], [_, "=", _])) {
            let value = child_name(path, line.words[0]).zip(line.words[2].parse().ok());
            let (name, value) = value.ok_or_else(|| line.expected("a value of the enum above"))?;
            values.push((name.to_owned(), value));
        }
        Ok(values)
    }
}

/// Parses a heading such as `[struct file]`.
fn parse_heading(text: &str) -> Option<(ItemKind, &str)> {
    let (kind, name) = text.strip_prefix('[')?.strip_suffix(']')?.split_once(' ')?;
    Some((ItemKind::parse(kind)?, name))
}

/// Parses `8`, or `8:3` for 8 bytes and 3 bits.
fn parse_bits(word: &str) -> Option<Bits> {
    let (bytes, bits) = word.split_once(':').unwrap_or((word, "0"));
    let (bytes, bits) = (bytes.parse::<u32>().ok()?, bits.parse::<u8>().ok()?);
    Some(Bits::from(Bytes(bytes.into())) + Bits(bits.into()))
}

/// Returns the last name of `path`, if `path` is a direct member of `parent`.
fn child_name<'a>(parent: &str, path: &'a str) -> Option<&'a str> {
    let name = path
        .strip_prefix(parent.trim_end_matches('.'))?
        .strip_prefix('.')?;
    (!name.is_empty() && !name.contains(['.', '['])).then_some(name)
}
