//! Parses map definitions: those in BTF, and the legacy `struct bpf_map_def` that aya still writes.

use anyhow::Result;
use kcompat_btf::{Btf, Field, Type, TypeId};

/// `KSYM_NAME_LEN`, past which the kernel refuses a name in BTF.
const MAX_NAME: usize = 512;

/// A map that is created when the object loads.
#[derive(Debug)]
pub struct Map {
    pub name: String,
    /// The number in `enum bpf_map_type`; 0 if the loader sets it.
    pub kind: u32,
    pub flags: u32,
    pub max_entries: u32,
    pub key_size: u32,
    pub value_size: u32,
    /// The value's type in the object's BTF.
    pub value_type: Option<TypeId>,
    /// The kind of the maps that it holds, if it holds any.
    pub inner_kind: Option<u32>,
    /// The definition of those maps.
    pub inner: Option<Box<Map>>,
    /// The kernel's special structs, such as `bpf_timer`, that are direct members of its value.
    pub special_fields: Vec<String>,
}

pub(super) fn is_section(name: &str) -> bool {
    matches!(name, ".maps" | "maps") || name.starts_with("maps/")
}

/// Reads a `struct bpf_map_def`, which is five 32-bit words.
pub(super) fn from_bytes(name: &str, definition: &[u8], is_big_endian: bool) -> Map {
    let decode = if is_big_endian {
        u32::from_be_bytes
    } else {
        u32::from_le_bytes
    };
    let word = |index: usize| {
        definition
            .as_chunks()
            .0
            .get(index)
            .copied()
            .map_or(0, decode)
    };
    Map {
        name: name.to_owned(),
        kind: word(0),
        flags: word(4),
        max_entries: word(3),
        key_size: word(1),
        value_size: word(2),
        value_type: None,
        inner_kind: None,
        inner: None,
        special_fields: Vec::new(),
    }
}

pub(super) fn from_type(name: &str, btf: &Btf, ty: TypeId) -> Result<Map> {
    let fields = definition(btf, ty)?;
    let mut map = from_fields(name, btf, &fields)?;
    if let Some(values) = fields.iter().find(|field| field.name == "values")
        && let Type::Array { element, .. } = btf.get(btf.resolve(values.ty)?)?
        && let Type::Pointer(inner) = btf.get(btf.resolve(element)?)?
    {
        let fields = definition(btf, inner)?;
        map.inner_kind = number(btf, &fields, "type")?;
        if map.inner_kind.is_some() {
            map.inner = Some(from_fields(name, btf, &fields)?.into());
        }
    }
    Ok(map)
}

fn from_fields(name: &str, btf: &Btf, fields: &[Field<'_>]) -> Result<Map> {
    let member = |name| fields.iter().find(|field| field.name == name);
    let type_of = |name| btf.pointee(member(name)?.ty);
    let size = |name, size_name| {
        let of_type = type_of(name).and_then(|ty| btf.size_of(ty).ok()?.0.try_into().ok());
        anyhow::Ok(of_type.or(number(btf, fields, size_name)?).unwrap_or(0))
    };
    Ok(Map {
        name: name.to_owned(),
        kind: number(btf, fields, "type")?.unwrap_or(0),
        flags: number(btf, fields, "map_flags")?.unwrap_or(0),
        max_entries: number(btf, fields, "max_entries")?.unwrap_or(0),
        key_size: size("key", "key_size")?,
        // An array of maps or programs holds file descriptors.
        value_size: member("values").map_or_else(|| size("value", "value_size"), |_| Ok(4))?,
        value_type: type_of("value"),
        inner_kind: None,
        inner: None,
        special_fields: special_fields(btf, fields).unwrap_or_default(),
    })
}

fn special_fields(btf: &Btf, definition: &[Field<'_>]) -> Option<Vec<String>> {
    let value = btf.pointee(definition.iter().find(|field| field.name == "value")?.ty)?;
    let Type::Record { fields, .. } = btf.get(btf.resolve(value).ok()?).ok()? else {
        return None;
    };
    let names = fields
        .iter()
        .filter_map(|field| Some(btf.name_of(btf.resolve(field.ty).ok()?)));
    let special = names.filter(|name| name.starts_with("bpf_") && name.len() < MAX_NAME);
    Some(special.map(str::to_owned).collect())
}

/// Returns the fields of a map definition. Rust wraps the definition in single-member structs.
fn definition(btf: &Btf, mut ty: TypeId) -> Result<Vec<Field<'_>>> {
    for _ in 0..4 {
        match btf.get(btf.resolve(ty)?)? {
            Type::Record { fields, .. } if fields.len() == 1 && fields[0].name != "type" => {
                ty = fields[0].ty
            }
            Type::Record { fields, .. } => return Ok(fields),
            _ => break,
        }
    }
    Ok(Vec::new())
}

/// Reads an `__uint(name, N)`, which is a pointer to an array of length N.
fn number(btf: &Btf, fields: &[Field<'_>], name: &str) -> Result<Option<u32>> {
    if let Some(field) = fields.iter().find(|field| field.name == name)
        && let Type::Pointer(array) = btf.get(btf.resolve(field.ty)?)?
        && let Type::Array { len, .. } = btf.get(btf.resolve(array)?)?
    {
        return Ok(len.try_into().ok());
    }
    Ok(None)
}
