//! The result of `show` as a document and JSON.

mod declaration;
mod document;
pub mod json;
mod stream;
mod table;

pub use self::{document::ShowView, stream::ShowStream};
