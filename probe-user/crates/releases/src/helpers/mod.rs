//! Which helpers a program may call, and what they take and return.

mod permission;
mod prototype;
mod switch;

pub use self::{
    permission::{Permission, is_gpl_compatible, permission},
    prototype::{Kind, Prototype, Spec, TypeFlags, prototypes},
    switch::Caller,
};
