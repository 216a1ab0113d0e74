//! A whole-kernel `diff` against bpftool's dumps.
