//! The members of kernel structs that the program reads.

use kcompat_btf::{Bytes, layout};
use kcompat_ebpf::DEVICE_NAME_LEN;
use kcompat_kernel::Unit;

use super::{Obstacle, Offset};

/// A member, and what the program takes it to be.
#[derive(Clone, Copy)]
pub struct Field {
    global: &'static str,
    path: &'static str,
    /// As for [`is_of_kind`].
    kind: &'static str,
    /// `None` if the size is what the program is given.
    size: Option<Bytes>,
}

pub const FILE_PRIVATE_DATA: Field = Field::pointer("FILE_PRIVATE_DATA", "file.private_data");
pub const IB_DEVICE_NAME: Field = Field::new(
    "IB_DEVICE_NAME",
    "ib_device.name",
    "array of integer",
    DEVICE_NAME_LEN as u64,
);
/// From an open file to its device number, which sysfs turns into a name.
pub const DEVICE_NUMBER: [Field; 2] = [
    Field::pointer("FILE_INODE", "file.f_inode"),
    Field::integer("INODE_RDEV", "inode.i_rdev", 4),
];

impl Field {
    pub const fn new(
        global: &'static str,
        path: &'static str,
        kind: &'static str,
        size: u64,
    ) -> Self {
        Self {
            global,
            path,
            kind,
            size: Some(Bytes(size)),
        }
    }

    pub const fn pointer(global: &'static str, path: &'static str) -> Self {
        Self::new(global, path, "pointer", 8)
    }

    pub const fn integer(global: &'static str, path: &'static str, size: u64) -> Self {
        Self::new(global, path, "integer", size)
    }

    /// Not a member, but the size of the struct `name`.
    pub const fn size_of(global: &'static str, name: &'static str) -> Self {
        Self {
            global,
            path: name,
            kind: "struct",
            size: None,
        }
    }

    /// The struct that its path starts from.
    pub fn root(self) -> &'static str {
        self.path.split('.').next().unwrap_or(self.path)
    }

    /// Its offset in the first of `units` that defines its struct.
    pub fn resolve(self, units: &[Unit<'_>]) -> Result<Offset, Obstacle> {
        let path = self.path;
        let unreadable = |error| Obstacle::FieldUnreadable {
            path,
            why: format!("{error:#}"),
        };
        // A member that a module's own definition lacks must not be taken from vmlinux's.
        let root = self.root();
        let defines = |unit: &&Unit<'_>| unit.btf.find(kcompat_btf::Kind::Struct, root).count() > 0;
        let found = units
            .iter()
            .find(defines)
            .map(|&unit| layout::locate(unit.btf, path));
        let member = (found.transpose().map_err(unreadable)?.flatten())
            .ok_or(Obstacle::FieldMissing { path })?;

        let offset = match self.size {
            None => Some(member.shape.size),
            // A size of zero stands for any.
            Some(size) if size == Bytes(0) || member.size() == size.into() => {
                member.offset.whole_bytes()
            }
            Some(_) => None,
        };
        match offset.filter(|_| is_of_kind(&member.shape, self.kind)) {
            Some(offset) => Ok(Offset {
                path,
                offset,
                global: self.global,
            }),
            None => Err(Obstacle::FieldChanged {
                path,
                found: member.spelling.declare(""),
            }),
        }
    }

    /// A struct inside another, of any size.
    pub const fn inner(global: &'static str, path: &'static str) -> Self {
        Self::new(global, path, "struct", 0)
    }

    /// Whether `units` have it, as the program wants it or not.
    pub fn is_in(self, units: &[Unit<'_>]) -> bool {
        !matches!(self.resolve(units), Err(Obstacle::FieldMissing { .. }))
    }
}

/// `kind` is as [`layout::Shape::kind`] words it, or `pointer` for a pointer to anything.
pub fn is_of_kind(shape: &layout::Shape, kind: &str) -> bool {
    let found = shape.kind();
    found == kind || (kind == "pointer" && found.starts_with("pointer"))
}
