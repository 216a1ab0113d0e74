//! Fuzzes the target that `KCOMPAT_FUZZ_TARGET` names.
#![no_main]

use std::{env, sync::LazyLock};

static TARGET: LazyLock<String> =
    LazyLock::new(|| env::var("KCOMPAT_FUZZ_TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kcompat_fuzz::run(&TARGET, bytes);
});
