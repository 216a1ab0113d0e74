//! Layouts across kernels: `show`, `diff` and `lock`.

pub mod diff;
pub mod layouts;
pub mod lock;
pub mod view;
