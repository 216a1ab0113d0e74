//! Which helpers a program may call.

mod permission;
mod table;

pub use self::{
    permission::{Permission, is_gpl_compatible, permission},
    table::Caller,
};
