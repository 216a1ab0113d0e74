//! The layout of a tracepoint's record, from `event_formats` or from its class's struct.

use std::ops::Range;

use anyhow::Result;
use kcompat_btf::{Btf, Type, TypeId, blob::Blob};

use super::lines::{self, Lines, Syntax};
use crate::cache::Cache;

const SYNTAX: Syntax = Syntax {
    name: "formats",
    check: |text| {
        let expected = "SYSTEM:EVENT common:0:SIZE NAME:OFFSET:SIZE...";
        lines::validate(text, expected, |line| Record::parse(line).is_some())
    },
    index: |text| {
        lines::index_by(text, |line| {
            line.split(u8::is_ascii_whitespace).next().unwrap_or(line)
        })
    },
};

/// The layout of the context of a tracepoint program.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Record {
    /// The offset at which the common fields end.
    pub header: u64,
    /// The fields after the common ones, without those of size zero.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Field {
    pub name: String,
    pub bytes: Range<u64>,
    /// For an array, the size of an element; 1 if that is not known.
    pub element: Option<u64>,
}

impl Field {
    /// Whether the field holds the offset and length of data that follows the record.
    pub fn is_dynamic(&self) -> bool {
        ["__data_loc_", "__rel_loc_"]
            .iter()
            .any(|prefix| self.name.starts_with(prefix))
    }

    /// Parses `NAME:OFFSET:SIZE`.
    fn parse(word: &str) -> Option<Self> {
        let (rest, size) = word.rsplit_once(':')?;
        let (name, offset) = rest.rsplit_once(':')?;
        let [offset, size] = [offset, size].map(|text| text.parse::<u32>().ok().map(u64::from));
        let (offset, size) = (offset?, size?);
        let (name, element) = match name.split_once('[') {
            Some((name, len)) => {
                let len = len.strip_suffix(']')?.parse().ok();
                (name, len.and_then(|len| size.checked_div(len)).or(Some(1)))
            }
            None => (name, None),
        };
        Some(Self {
            name: name.to_owned(),
            bytes: offset..offset + size,
            element,
        })
    }
}

impl Record {
    /// Returns the record that the struct `id` describes. Its first member is the `trace_entry`.
    pub fn of_struct(btf: &Btf, id: TypeId) -> Option<Self> {
        let header = |entry| Some(members(btf, entry)?.last()?.bytes.end);
        let Type::Record { fields, .. } = btf.get(id).ok()? else {
            return None;
        };
        Some(Self {
            header: header(btf.resolve(fields.first()?.ty).ok()?)?,
            fields: members(btf, id)?.into_iter().skip(1).collect(),
        })
    }

    /// Parses a line of `event_formats` into its `SYSTEM:EVENT` and its record.
    pub(crate) fn parse(line: &str) -> Option<(&str, Self)> {
        let mut words = line.split_ascii_whitespace();
        let event = words.next().filter(|event| event.contains(':'))?;
        let header = Field::parse(words.next()?).filter(|first| first.name == "common")?;
        let mut fields = words.map(Field::parse).collect::<Option<Vec<_>>>()?;
        fields.retain(|field| !field.bytes.is_empty());
        let header = header.bytes.end;
        Some((event, Self { header, fields }))
    }

    /// Returns the offset at which the last field ends, as the kernel's `trace_event_get_offsets`
    /// does.
    pub fn end(&self) -> u64 {
        self.fields
            .last()
            .map_or(self.header, |last| last.bytes.end)
    }
}

fn members(btf: &Btf, id: TypeId) -> Option<Vec<Field>> {
    let Type::Record { fields, .. } = btf.get(id).ok()? else {
        return None;
    };
    let mut members = Vec::new();
    for field in fields {
        let (start, size) = (field.offset.0 / 8, btf.size_of(field.ty).ok()?.0);
        let element = match btf.get_shallow(btf.resolve(field.ty).ok()?).ok()? {
            Type::Array { element, .. } => Some(btf.size_of(element).ok()?.0),
            _ => None,
        };
        members.extend((size > 0).then(|| Field {
            name: field.name.to_owned(),
            bytes: start..start.saturating_add(size),
            element,
        }));
    }
    Some(members)
}

/// The file `event_formats`.
#[derive(Debug)]
pub struct Formats(Lines);

impl Formats {
    pub fn parse(bytes: Blob, cache: &Cache) -> Result<Self> {
        Lines::open(bytes, SYNTAX, cache).map(Self)
    }

    pub(crate) fn get(&self, system: &str, event: &str) -> Option<Record> {
        let wanted = format!("{system}:{event}");
        let mut records = self.0.candidates(&wanted).filter_map(Record::parse);
        records.find_map(|(name, record)| (name == wanted).then_some(record))
    }

    /// Returns each event's name, without its system, and its line.
    pub fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.all().filter_map(|line| {
            let (_, event) = line.split_ascii_whitespace().next()?.split_once(':')?;
            Some((event, line))
        })
    }
}
