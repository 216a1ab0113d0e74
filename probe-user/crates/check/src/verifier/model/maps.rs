//! What the verifier knows of each map that a program uses, global data included.

use std::rc::Rc;

use foldhash::HashMap;
use kcompat_btf::TypeId;
use kcompat_releases::{
    uapi::MapType,
    verifier::{self as rule, maps},
};

use super::{
    fields::Fields,
    stop::{Step, require},
    value::MapId,
};
use crate::{
    diagnostic::ModelGap,
    load::ProgramLoad,
    program::{DataSection, ExternKind, Map, Object},
    verifier::env::LoadEnv,
};

pub struct Maps<'a> {
    object: &'a Object,
    env: &'a LoadEnv<'a>,
    known: HashMap<MapId, Rc<MapInfo>>,
    allocated: HashMap<TypeId, Rc<Fields>>,
}

pub struct MapInfo {
    pub kind: MapType,
    pub key_size: i64,
    pub value_size: i64,
    pub max_entries: i64,
    pub is_read_only: bool,
    pub is_write_only: bool,
    pub fields: Rc<Fields>,
}

impl<'a> Maps<'a> {
    pub fn new(load: &'a ProgramLoad<'a>, env: &'a LoadEnv<'a>) -> Self {
        Self {
            object: load.object,
            env,
            known: HashMap::default(),
            allocated: HashMap::default(),
        }
    }

    pub fn name(&self, id: MapId) -> &'a str {
        match id {
            MapId::Declared(index) | MapId::Inner(index) => &self.object.maps[index as usize].name,
            MapId::Data(_) | MapId::Kconfig(_) => "",
        }
    }

    pub fn get(&mut self, id: MapId) -> Step<Rc<MapInfo>> {
        if let Some(known) = self.known.get(&id) {
            return Ok(Rc::clone(known));
        }
        let object = self.object;
        let info = match id {
            MapId::Declared(index) => self.declared(&object.maps[index as usize]),
            MapId::Inner(index) => {
                (object.maps[index as usize].inner.as_ref()).and_then(|map| self.declared(map))
            }
            MapId::Data(section) => Some(self.data(&object.data[section as usize])?),
            MapId::Kconfig(index) => match (object.externs[index as usize].kind, &object.btf) {
                (ExternKind::Kconfig(ty), Some(btf)) => btf
                    .size_of(ty)
                    .ok()
                    .map(|size| array(size.0 as i64, true, Fields::default())),
                _ => None,
            },
        };
        let info = Rc::new(info.ok_or_else(|| ModelGap::UnsizedMap(self.name(id).to_owned()))?);
        self.known.insert(id, Rc::clone(&info));
        Ok(info)
    }

    /// Returns the fields of the struct `ty` of the object's BTF.
    pub fn fields_of(&mut self, ty: TypeId) -> Rc<Fields> {
        let find = || {
            let has = |feature| self.env.has(feature);
            (self.object.btf.as_ref())
                .map(|btf| Fields::of_struct(btf, ty, &has))
                .unwrap_or_default()
                .into()
        };
        Rc::clone(self.allocated.entry(ty).or_insert_with(find))
    }

    /// Returns `None` if the loader is left to set the map's type.
    fn declared(&mut self, map: &Map) -> Option<MapInfo> {
        let kind = MapType::from_number(map.kind).filter(|&kind| kind != MapType::Unspec)?;
        Some(MapInfo {
            kind,
            key_size: map.key_size.into(),
            value_size: map.value_size.into(),
            max_entries: map.max_entries.into(),
            is_read_only: map.flags & maps::READ_ONLY != 0
                || matches!(kind, MapType::Devmap | MapType::DevmapHash),
            is_write_only: map.flags & maps::WRITE_ONLY != 0,
            fields: map
                .value_type
                .map(|ty| self.fields_of(ty))
                .unwrap_or_default(),
        })
    }

    fn data(&self, section: &DataSection) -> Step<MapInfo> {
        require(!section.name.starts_with(".addr_space"), || ModelGap::Arena)?;
        let has = |feature| self.env.has(feature);
        let fields = self.object.btf.as_ref().map(|btf| {
            let variables = section.variables.iter();
            let typed = variables.filter_map(|(name, offset)| {
                Some((
                    name.as_str(),
                    u32::try_from(*offset).ok()?.into(),
                    btf.variable(name)?,
                ))
            });
            Fields::of_variables(btf, typed, &has)
        });
        let fields = fields.filter(|fields| fields.is_empty() || has(rule::LOCKS_IN_GLOBAL_DATA));
        let size = section.size.min(u32::MAX.into()).cast_signed();
        Ok(array(
            size,
            section.is_read_only,
            fields.unwrap_or_default(),
        ))
    }
}

fn array(value_size: i64, is_read_only: bool, fields: Fields) -> MapInfo {
    MapInfo {
        kind: MapType::Array,
        key_size: 4,
        value_size,
        max_entries: 1,
        is_read_only,
        is_write_only: false,
        fields: fields.into(),
    }
}
