//! The recording format.

mod record;

pub use self::record::*;
