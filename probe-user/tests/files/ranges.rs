//! Choosing kernels by version.
