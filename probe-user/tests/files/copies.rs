//! Kernels as people copy them.
