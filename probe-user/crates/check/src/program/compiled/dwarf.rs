//! Structs from DWARF, which alone has those that only a function's variables use.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use gimli::{AttributeValue, DwTag, Dwarf, EndianSlice, RunTimeEndian, constants as dw};
use kcompat_btf::MAX_DEPTH;
use object::{Object as _, ObjectSection as _};

use super::{CompiledTypes, Member, Struct, member_name};
use crate::program::budget::Budget;

/// The entries that describe code, and no type or variable.
const CODE: [DwTag; 6] = [
    dw::DW_TAG_subprogram,
    dw::DW_TAG_inlined_subroutine,
    dw::DW_TAG_lexical_block,
    dw::DW_TAG_label,
    dw::DW_TAG_call_site,
    dw::DW_TAG_call_site_parameter,
];

/// An entry, of which only the attributes that make a layout are kept.
struct Node {
    tag: DwTag,
    name: String,
    size: Option<u64>,
    /// The entry of its type.
    ty: Option<usize>,
    /// A member's offset, or the length of an array's dimension.
    number: u64,
    children: Vec<usize>,
}

/// The entries by their offsets in `.debug_info`.
struct Nodes(HashMap<usize, Node>);

/// `None` if the object has no DWARF that describes types.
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
    let nodes = Nodes::read(&dwarf, &mut budget)?;
    let mut records: Vec<_> = (nodes.0.keys().copied())
        .filter(|&at| nodes.is_record(at))
        .collect();
    records.sort_unstable();
    let index = |at: usize| records.binary_search(&at).ok();
    let pointee = |at: Option<usize>| {
        let pointer = nodes
            .0
            .get(&nodes.resolve(at?)?)
            .filter(|node| node.tag == dw::DW_TAG_pointer_type)?;
        index(nodes.resolve(pointer.ty?)?)
    };
    let build = |at: &usize| {
        let node = &nodes.0[at];
        let members = node.children.iter().filter_map(|child| nodes.0.get(child));
        let members = members.map(|member| Member {
            name: member_name(&member.name),
            offset: member.number,
            size: member.ty.and_then(|ty| nodes.size(ty, 0)).unwrap_or(0),
            holds: member.ty.and_then(|ty| index(nodes.resolve(ty)?)),
            points_to: pointee(member.ty),
        });
        Struct {
            name: node.name.clone(),
            is_union: node.tag == dw::DW_TAG_union_type,
            members: members.collect(),
        }
    };
    let variables = nodes.0.values().filter(|node| {
        [
            dw::DW_TAG_variable,
            dw::DW_TAG_formal_parameter,
            dw::DW_TAG_template_type_parameter,
        ]
        .contains(&node.tag)
            && !node.name.is_empty()
    });
    let roots: BTreeSet<_> = variables.filter_map(|node| pointee(node.ty)).collect();
    Ok((!records.is_empty()).then(|| CompiledTypes {
        structs: records.iter().map(build).collect(),
        roots: roots.into_iter().collect(),
        is_from_dwarf: true,
    }))
}

impl Nodes {
    fn read(dwarf: &Dwarf<EndianSlice<'_, RunTimeEndian>>, budget: &mut Budget) -> Result<Self> {
        let (mut nodes, mut units) = (HashMap::<usize, Node>::new(), dwarf.units());
        while let Some(header) = units.next()? {
            let start = header.offset().0;
            let unit = dwarf.unit(header)?;
            let (mut entries, mut parents) = (unit.entries(), Vec::new());
            while let Some(entry) = entries.next_dfs()? {
                let (at, tag) = (start + entry.offset().0, entry.tag());
                parents.truncate(entry.depth().try_into()?);
                let is_part = tag == dw::DW_TAG_subrange_type
                    || (tag == dw::DW_TAG_member && !entry.has_attr(dw::DW_AT_bit_size));
                if is_part
                    && let Some(parent) = parents.last().and_then(|parent| nodes.get_mut(parent))
                {
                    parent.children.push(at);
                }
                parents.push(at);
                let is_inlined = entry.has_attr(dw::DW_AT_abstract_origin);
                if CODE.contains(&tag) || tag == dw::DW_TAG_enumerator || is_inlined {
                    budget.spend(size_of::<usize>())?;
                    continue;
                }
                let number = |name| entry.attr_value(name)?.udata_value();
                let name = entry
                    .attr_value(dw::DW_AT_name)
                    .map(|name| dwarf.attr_string(&unit, name));
                let node = Node {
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
                budget.spend(3 * size_of::<Node>() + size_of::<Member>() + 2 * node.name.len())?;
                nodes.insert(at, node);
            }
        }
        Ok(Self(nodes))
    }

    fn is_record(&self, at: usize) -> bool {
        [dw::DW_TAG_structure_type, dw::DW_TAG_union_type].contains(&self.0[&at].tag)
    }

    /// Looks through typedefs and qualifiers.
    fn resolve(&self, mut at: usize) -> Option<usize> {
        for _ in 0..MAX_DEPTH {
            let node = self.0.get(&at)?;
            if ![
                dw::DW_TAG_typedef,
                dw::DW_TAG_const_type,
                dw::DW_TAG_volatile_type,
            ]
            .contains(&node.tag)
            {
                return Some(at);
            }
            at = node.ty?;
        }
        None
    }

    fn size(&self, at: usize, depth: usize) -> Option<u64> {
        let node = self
            .0
            .get(&self.resolve(at)?)
            .filter(|_| depth < MAX_DEPTH)?;
        match node.tag {
            dw::DW_TAG_pointer_type => Some(8),
            dw::DW_TAG_array_type => {
                let mut lengths = node.children.iter().filter_map(|child| self.0.get(child));
                lengths.try_fold(self.size(node.ty?, depth + 1)?, |size, length| {
                    size.checked_mul(length.number)
                })
            }
            _ => node.size,
        }
    }
}
