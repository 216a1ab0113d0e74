//! Reads an object's structs from its DWARF. Unlike BTF, it has those that only local variables use.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use gimli::{AttributeValue, DwTag, Dwarf, EndianSlice, RunTimeEndian, constants as dw};
use kcompat_btf::MAX_DEPTH;
use object::{Object as _, ObjectSection as _};

use super::types::{CompiledTypes, Member, Struct, member_name};
use crate::program::budget::Budget;

/// The tags that describe code, and no type or variable.
const CODE_TAGS: [DwTag; 6] = [
    dw::DW_TAG_subprogram,
    dw::DW_TAG_inlined_subroutine,
    dw::DW_TAG_lexical_block,
    dw::DW_TAG_label,
    dw::DW_TAG_call_site,
    dw::DW_TAG_call_site_parameter,
];

/// A debugging information entry, with only the attributes that layouts need.
struct Die {
    tag: DwTag,
    name: String,
    size: Option<u64>,
    /// The offset of the entry for this one's type.
    ty: Option<usize>,
    /// A member's offset, or the length of an array's dimension.
    number: u64,
    children: Vec<usize>,
}

/// The entries by their offsets in `.debug_info`.
struct Dies(HashMap<usize, Die>);

/// Returns `None` if the object has no DWARF that describes types.
pub fn read(file: &[u8]) -> Result<Option<CompiledTypes>> {
    let elf = object::File::parse(file)?;
    let endian = if elf.is_little_endian() {
        RunTimeEndian::Little
    } else {
        RunTimeEndian::Big
    };
    // eBPF's relocations keep their addends in place, and here they are all against section starts.
    let dwarf = Dwarf::load(|id| -> Result<_> {
        let bytes = elf
            .section_by_name(id.name())
            .map(|section| section.data())
            .transpose()?;
        Ok(EndianSlice::new(bytes.unwrap_or_default(), endian))
    })?;
    let mut budget = Budget::default();
    let size = |name| {
        elf.section_by_name(name)
            .map_or(0, |found| found.size() as usize)
    };
    // An abbreviation of a few bytes is parsed into over a hundred.
    budget.spend(size(".debug_abbrev").saturating_mul(64))?;
    budget.spend(size(".debug_info"))?;
    let dies = Dies::read(&dwarf, &mut budget)?;
    let mut records: Vec<_> = (dies.0.keys().copied())
        .filter(|&at| dies.is_record(at))
        .collect();
    records.sort_unstable();
    let index = |at: usize| records.binary_search(&at).ok();
    let pointee = |at: Option<usize>| {
        let pointer = dies
            .0
            .get(&dies.resolve(at?)?)
            .filter(|die| die.tag == dw::DW_TAG_pointer_type)?;
        index(dies.resolve(pointer.ty?)?)
    };
    let build = |at: &usize| {
        let die = &dies.0[at];
        let members = die.children.iter().filter_map(|child| dies.0.get(child));
        let members = members.map(|member| Member {
            name: member_name(&member.name),
            offset: member.number,
            size: member.ty.and_then(|ty| dies.size(ty, 0)).unwrap_or(0),
            embeds: member.ty.and_then(|ty| index(dies.resolve(ty)?)),
            points_to: pointee(member.ty),
        });
        Struct {
            name: die.name.clone(),
            is_union: die.tag == dw::DW_TAG_union_type,
            members: members.collect(),
        }
    };
    let variables = dies.0.values().filter(|die| {
        [
            dw::DW_TAG_variable,
            dw::DW_TAG_formal_parameter,
            dw::DW_TAG_template_type_parameter,
        ]
        .contains(&die.tag)
            && !die.name.is_empty()
    });
    let roots: BTreeSet<_> = variables.filter_map(|die| pointee(die.ty)).collect();
    Ok((!records.is_empty()).then(|| CompiledTypes {
        structs: records.iter().map(build).collect(),
        roots: roots.into_iter().collect(),
        is_from_dwarf: true,
    }))
}

impl Dies {
    fn read(dwarf: &Dwarf<EndianSlice<'_, RunTimeEndian>>, budget: &mut Budget) -> Result<Self> {
        let (mut dies, mut units) = (HashMap::<usize, Die>::new(), dwarf.units());
        while let Some(header) = units.next()? {
            let start = header.offset().0;
            let unit = dwarf.unit(header)?;
            let (mut entries, mut parents) = (unit.entries(), Vec::new());
            while let Some(entry) = entries.next_dfs()? {
                let (at, tag) = (start + entry.offset().0, entry.tag());
                parents.truncate(entry.depth().try_into()?);
                let is_child = tag == dw::DW_TAG_subrange_type
                    || (tag == dw::DW_TAG_member && !entry.has_attr(dw::DW_AT_bit_size));
                if is_child
                    && let Some(parent) = parents.last().and_then(|parent| dies.get_mut(parent))
                {
                    parent.children.push(at);
                }
                parents.push(at);
                let is_inlined = entry.has_attr(dw::DW_AT_abstract_origin);
                if CODE_TAGS.contains(&tag) || tag == dw::DW_TAG_enumerator || is_inlined {
                    budget.spend(size_of::<usize>())?;
                    continue;
                }
                let number = |name| entry.attr_value(name)?.udata_value();
                let name = entry
                    .attr_value(dw::DW_AT_name)
                    .map(|name| dwarf.attr_string(&unit, name));
                let die = Die {
                    tag,
                    name: name
                        .transpose()?
                        .map(|name| name.to_string_lossy().into_owned())
                        .unwrap_or_default(),
                    size: number(dw::DW_AT_byte_size),
                    ty: match entry.attr_value(dw::DW_AT_type) {
                        Some(AttributeValue::UnitRef(offset)) => start.checked_add(offset.0),
                        Some(AttributeValue::DebugInfoRef(offset)) => Some(offset.0),
                        _ => None,
                    },
                    number: number(dw::DW_AT_data_member_location)
                        .or(number(dw::DW_AT_count))
                        .unwrap_or(0),
                    children: Vec::new(),
                };
                budget.spend(3 * size_of::<Die>() + size_of::<Member>() + 2 * die.name.len())?;
                dies.insert(at, die);
            }
        }
        Ok(Self(dies))
    }

    fn is_record(&self, at: usize) -> bool {
        [dw::DW_TAG_structure_type, dw::DW_TAG_union_type].contains(&self.0[&at].tag)
    }

    /// Skips typedefs and qualifiers.
    fn resolve(&self, mut at: usize) -> Option<usize> {
        for _ in 0..MAX_DEPTH {
            let die = self.0.get(&at)?;
            if ![
                dw::DW_TAG_typedef,
                dw::DW_TAG_const_type,
                dw::DW_TAG_volatile_type,
            ]
            .contains(&die.tag)
            {
                return Some(at);
            }
            at = die.ty?;
        }
        None
    }

    fn size(&self, at: usize, depth: usize) -> Option<u64> {
        let die = self
            .0
            .get(&self.resolve(at)?)
            .filter(|_| depth < MAX_DEPTH)?;
        match die.tag {
            dw::DW_TAG_pointer_type => Some(8),
            dw::DW_TAG_array_type => {
                let mut lengths = die.children.iter().filter_map(|child| self.0.get(child));
                lengths.try_fold(self.size(die.ty?, depth + 1)?, |size, length| {
                    size.checked_mul(length.number)
                })
            }
            _ => die.size,
        }
    }
}
