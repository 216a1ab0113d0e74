//! Layouts across kernels: `show`, `diff` and `lock`.

pub mod diff;
pub mod lock;
pub mod show;
pub mod type_diff;
pub mod view;
