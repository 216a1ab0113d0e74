//! The members of kernel structs that the eBPF programs read.

use kcompat_btf::{Btf, Bytes, Kind, Type, layout};
use kcompat_ebpf::DEVICE_NAME_LEN;
use kcompat_kernel::Unit;
use kcompat_report::Offset;

use super::{argument::Argument, member::Member, obstacle::Obstacle};

pub const FILE_PRIVATE_DATA: Field = Field::pointer("FILE_PRIVATE_DATA", "file.private_data");
pub const IB_DEVICE_NAME: Field = Field::new(
    "IB_DEVICE_NAME",
    "ib_device.name",
    FieldKind::String(DEVICE_NAME_LEN as u64),
);
/// The path from an open file to its device number, which sysfs maps to a device name.
pub const DEVICE_NUMBER: [Field; 2] = [
    Field::pointer("FILE_INODE", "file.f_inode"),
    Field::integer("INODE_RDEV", "inode.i_rdev", 4),
];

const POINTER_SIZE: Bytes = Bytes(8);

/// A member whose offset goes into a global of the eBPF object.
#[derive(Clone, Copy)]
pub struct Field {
    global: &'static str,
    path: &'static str,
    kind: FieldKind,
}

/// The type that the eBPF program expects of a member.
#[derive(Clone, Copy)]
pub enum FieldKind {
    /// An integer of this many bytes.
    Integer(u64),
    /// A `char` array of this many bytes.
    String(u64),
    /// A pointer to anything.
    Pointer,
    /// A pointer to the struct with this name.
    PointerTo(&'static str),
    /// An embedded struct of any size.
    Struct,
    /// The path names a struct, and the global gets its size instead of an offset.
    SizeOf,
}

/// The value of a [`Field`]'s global on one kernel.
#[derive(Clone, Debug)]
pub struct Global {
    pub name: &'static str,
    pub value: Offset,
}

impl Field {
    pub const fn new(global: &'static str, path: &'static str, kind: FieldKind) -> Self {
        Self { global, path, kind }
    }

    pub const fn pointer(global: &'static str, path: &'static str) -> Self {
        Self::new(global, path, FieldKind::Pointer)
    }

    pub const fn integer(global: &'static str, path: &'static str, size: u64) -> Self {
        Self::new(global, path, FieldKind::Integer(size))
    }

    /// Returns the name of the struct that the path starts from.
    pub fn root(self) -> &'static str {
        self.path.split('.').next().unwrap_or(self.path)
    }

    /// Returns the offset in the first of `units` that defines the struct. A member that a
    /// module's own definition lacks is not taken from vmlinux's.
    pub fn resolve(self, units: &[Unit<'_>]) -> Result<Global, Obstacle> {
        let path = self.path;
        let definitions =
            |unit: &Unit<'_>| Vec::from_iter(unit.btf.find(Kind::Struct, self.root()));
        let (btf, roots) = (units.iter().map(|unit| (unit.btf, definitions(unit))))
            .find(|(_, roots)| !roots.is_empty())
            .ok_or(Obstacle::FieldMissing { path })?;
        let unreadable = |error| Obstacle::FieldUnreadable {
            path,
            error: format!("{error:#}"),
        };
        let member = (Member::find(btf, &roots, path).map_err(unreadable)?)
            .ok_or(Obstacle::FieldMissing { path })?;

        let offset = match self.kind {
            FieldKind::SizeOf => btf.size_of(member.ty).ok(),
            _ => member.offset.whole_bytes(),
        };
        match offset {
            Some(offset) if self.matches(btf, member) => Ok(Global {
                name: self.global,
                value: Offset { path, offset },
            }),
            _ => {
                let found = layout::locate(btf, path).map_err(unreadable)?;
                let found = found
                    .ok_or(Obstacle::FieldMissing { path })?
                    .spelling
                    .declare("");
                Err(Obstacle::FieldChanged { path, found })
            }
        }
    }

    /// Whether `units` have the member, with any type.
    pub fn exists_in(self, units: &[Unit<'_>]) -> bool {
        !matches!(self.resolve(units), Err(Obstacle::FieldMissing { .. }))
    }

    fn matches(self, btf: &Btf, member: Member) -> bool {
        let has_size = |size: Bytes| member.size(btf).is_ok_and(|bits| bits == size.into());
        let resolve = |id| btf.get_shallow(btf.resolve(id).ok()?).ok();
        match (self.kind, resolve(member.ty)) {
            (FieldKind::Integer(size), Some(Type::Int { .. })) => has_size(Bytes(size)),
            (FieldKind::String(size), Some(Type::Array { element, .. })) => {
                has_size(Bytes(size)) && Argument::Integer.matches(btf, element)
            }
            (FieldKind::Pointer, Some(Type::Pointer(_))) => has_size(POINTER_SIZE),
            (FieldKind::PointerTo(pointee), _) => {
                has_size(POINTER_SIZE) && Argument::PointerTo(pointee).matches(btf, member.ty)
            }
            (FieldKind::Struct | FieldKind::SizeOf, Some(Type::Record { kind, .. })) => {
                kind == Kind::Struct
            }
            _ => false,
        }
    }
}
