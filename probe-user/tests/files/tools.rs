//! Builds inputs with each format's own tools, and reports the kernels that kcompat reads from
//! them.

use std::process::Command;

use kcompat_kernel::{Cache, KernelFiles, Spec, provider};

use serde_json::{Value, json};

use crate::common::{Run, Sandbox, btf::Btf};

/// Returns BTF with a `struct s` of `size` bytes, which tells test kernels apart.
pub fn vmlinux(size: u32) -> Btf {
    let mut btf = Btf::new();
    btf.structure("s", size, &[("a", Btf::INT, 0)]);
    btf
}

/// Runs a bash script in the sandbox, and returns its standard output.
#[track_caller]
pub fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", script]);
    Run::of(bash.current_dir(sandbox.path("")))
        .assert_status(0)
        .stdout
}

/// Returns the kernels in the JSON output of `kcompat kernels FLAGS`.
#[track_caller]
pub fn kernels(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let run = sandbox.kcompat(&format!("kernels --format json {flags}"));
    run.assert_status(0).json()["kernels"]
        .as_array()
        .unwrap()
        .clone()
}

/// Returns one string field of each listed kernel, joined by spaces.
#[track_caller]
pub fn field_per_kernel(sandbox: &Sandbox, flags: &str, field: &str) -> String {
    let listed = kernels(sandbox, flags);
    let texts = listed
        .iter()
        .map(|kernel| kernel[field].as_str().unwrap_or("null"));
    texts.collect::<Vec<_>>().join(" ")
}

/// Builds `path`, a module called `name` with the function `NAME_work` and these sections.
pub fn module(sandbox: &Sandbox, path: &str, name: &str, sections: &[(&str, Vec<u8>)]) {
    let source = format!(
        r#"const char info[] __attribute__((section(".modinfo"))) = "name={name}";
           int {name}_work(void) {{ return 0; }}"#
    );
    sandbox.write(".module.c", source);
    sandbox.write(path, "");
    shell(
        sandbox,
        &format!("gcc -c -fno-pic -pg -mfentry -mrecord-mcount -o {path} .module.c"),
    );
    for (section, bytes) in sections {
        sandbox.write(".section", bytes);
        shell(
            sandbox,
            &format!("objcopy --add-section {section}=.section {path}"),
        );
    }
}

/// Builds a module on `base` that defines `struct NAME_state` of `size` bytes.
pub fn typed_module(sandbox: &Sandbox, path: &str, name: &str, base: &Btf, size: u32) {
    let mut types = base.module();
    types.structure(&format!("{name}_state"), size, &[("a", Btf::INT, 0)]);
    module(sandbox, path, name, &[(".BTF", types.bytes())]);
}

/// Links the packages of a kernel into the folder `debs`.
pub fn link_packages(sandbox: &Sandbox, kernel: &xtask::debian::KernelPackages) {
    std::fs::create_dir(sandbox.path("debs")).unwrap();
    for file in &kernel.files {
        let link = sandbox.path("debs").join(file.file_name().unwrap());
        std::os::unix::fs::symlink(file, link).unwrap();
    }
}

/// Returns the JSON of `kcompat show LINE` for the first name on the first kernel.
#[track_caller]
pub fn show_on_first_kernel(sandbox: &Sandbox, line: &str) -> Value {
    let page = sandbox
        .kcompat(&format!("show {line} --format json"))
        .json();
    page["items"][0]["kernels"][0].clone()
}

/// Returns the contents of each kernel in `source`, without its identity, sorted by release.
#[track_caller]
pub fn contents(sandbox: &Sandbox, source: &str) -> Vec<Value> {
    let spec = Spec::parse(sandbox.path(source).as_os_str()).unwrap();
    let found = provider::read(&[spec], &Cache::default(), None)
        .remove(0)
        .kernels;
    let mut found: Vec<_> = found.into_iter().collect::<Result<_, _>>().unwrap();
    found.sort_by_key(|files| files.identity.release.clone());
    let describe = |files: &KernelFiles| {
        let hash = |bytes: &[u8]| crc32fast::hash(bytes);
        let modules = files.modules.iter();
        let modules = modules.map(|(name, data)| (name, hash(&data.load().unwrap())));
        let mut all = json!({
            "vmlinux": hash(&files.vmlinux),
            "big_endian": files.vmlinux[0] == 0xeb,
            "btf_origin": files.btf_origin,
            "extent": files.extent,
            "modules": modules.collect::<Vec<_>>(),
            "out_of_tree": files.out_of_tree,
        });
        for (evidence, data) in &files.evidence {
            all[evidence.file_name()] = String::from_utf8_lossy(&data.load().unwrap()).into();
        }
        all
    };
    found.iter().map(describe).collect()
}
