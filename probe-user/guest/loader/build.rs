//! Routes two of libbpf's own calls through `src/libbpf/kernel_btf.rs`.

fn main() {
    for function in ["btf__load_vmlinux_btf", "btf__free"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--wrap={function}");
    }
}
