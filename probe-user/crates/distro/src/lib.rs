//! Finds the distributions' kernels by name, such as `ubuntu:22.04/hwe`, and downloads them.
//!
//! A [`Client`] takes a name through these modules:
//!
//! | Module | Job |
//! |---|---|
//! | `table` | `distributions.toml`: each distribution's releases, flavours and repositories. |
//! | `name` | Parses a name, and expands it against the table. |
//! | `mirror` | Chooses the URLs of a repository: the user's mirror, apt's, or the table's. |
//! | `index` | Reads the kernel packages in an apt, RPM or pacman index, and keeps them for a while. |
//! | `select` | Groups those packages into builds, and picks the ones that the name asks for. |
//! | `btfhub` | Gets the types of a kernel that was built without BTF. |
//! | `download` | HTTP, checksums, and the folder of downloaded packages. |
//!
//! The client is a [`kcompat_kernel::remote::Catalog`], so the kernel crate reads the packages.
//! [`view`] presents `kernels --available`.

mod btfhub;
mod client;
mod download;
mod index;
mod mirror;
mod name;
mod select;
mod table;
pub mod view;

pub use self::{
    client::{Client, Settings},
    download::{OnProgress, Tracker},
    mirror::mirror_variables,
    name::is_distribution,
    select::Found,
};
