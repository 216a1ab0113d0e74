//! `.BTF.ext`: the source lines and the CO-RE relocations. See `Documentation/bpf/btf.rst`.

use anyhow::{Context as _, Result, ensure};
use object::{Object as _, ObjectSection as _};

use super::{Link, Location, elf::Reader, relocate::Relocation};
use crate::btf::{Btf, TypeId};

const CUT: &str = "it is cut short or damaged; build or copy the object again";
/// Where the header has the offset and the length of each table.
const LINES: usize = 16;
const RELOCATIONS: usize = 24;

/// The source of the instructions from `at` on.
pub(super) struct Line {
    pub at: usize,
    file: u32,
    text: u32,
    line_and_column: u32,
}

impl Line {
    pub fn location(&self, btf: &Btf) -> Option<Location> {
        let line = self.line_and_column >> 10;
        (line != 0).then_some(Location {
            file: btf.text(self.file)?.to_owned(),
            line,
            column: self.line_and_column & 0x3ff,
            text: btf.text(self.text).unwrap_or_default().to_owned(),
        })
    }
}

pub(super) fn read(reader: &mut Reader<'_>, btf: &Btf, bytes: &[u8]) -> Result<()> {
    ensure!(crate::btf::has_magic(bytes), CUT);
    for (at, [file, text, line_and_column]) in records(reader, btf, bytes, LINES)? {
        reader.object.lines.push(Line {
            at,
            file,
            text,
            line_and_column,
        });
    }
    reader.object.lines.sort_by_key(|line| line.at);

    // Most accesses are made many times, and each is worked out once.
    let mut known = foldhash::HashMap::default();
    for (at, key @ [root, access, kind]) in records(reader, btf, bytes, RELOCATIONS)? {
        let relocations = &mut reader.object.relocations;
        let index = *known.entry(key).or_insert(relocations.len());
        if index == relocations.len() {
            let access = btf.text(access).context(CUT)?;
            relocations.push(Relocation::parse(btf, TypeId::new(root), access, kind)?);
        }
        reader.object.links[at] = Link::Relocation(index);
    }
    Ok(())
}

/// The instruction of each record in a table, and the three words that follow it.
fn records(
    reader: &Reader<'_>,
    btf: &Btf,
    bytes: &[u8],
    table: usize,
) -> Result<Vec<(usize, [u32; 3])>> {
    let word = |at: usize| -> Result<u32> {
        let word = *bytes.get(at..).and_then(<[u8]>::first_chunk).context(CUT)?;
        Ok(if bytes[0] == 0xeb {
            u32::from_be_bytes(word)
        } else {
            u32::from_le_bytes(word)
        })
    };
    let header = word(4)? as usize;
    if header < table + 8 || word(table + 4)? == 0 {
        return Ok(Vec::new());
    }
    let start = header + word(table)? as usize;
    let (end, size) = (start + word(table + 4)? as usize, word(start)? as usize);
    ensure!(size >= 16, CUT);
    let (mut found, mut at) = (Vec::new(), start + 4);
    while at < end {
        let section = btf.text(word(at)?).context(CUT)?;
        let section = reader.elf.section_by_name(section);
        let code = section.and_then(|section| reader.code.get(&section.index()));
        let count = word(at + 4)?;
        at += 8;
        for _ in 0..count {
            let (insn, rest) = (
                word(at)? as usize / 8,
                [word(at + 4)?, word(at + 8)?, word(at + 12)?],
            );
            // A linker leaves the records of the code that it drops.
            found.extend(
                code.and_then(|code| code.clone().nth(insn))
                    .map(|at| (at, rest)),
            );
            at += size;
        }
    }
    Ok(found)
}
