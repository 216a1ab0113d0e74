//! A sandbox whose folder `www` stands in for every distribution's server.

use std::{process::Command, thread};

use serde_json::{Value, json};

use crate::{
    common::{Run, Sandbox, btf::Btf, image, programs::list, root},
    server::Server,
    tools::{shell, typed_module},
};

pub const GA: &str = "5.15.0-130-generic";

pub struct Mirror {
    pub sandbox: Sandbox,
    pub server: Server,
    /// Gets the requests for any other host. One that a test does not take fails it.
    pub proxy: Server,
}

impl Mirror {
    pub fn new() -> Self {
        let sandbox = Sandbox::with_programs();
        Self {
            server: Server::start(sandbox.path("www"), None),
            proxy: Server::start(sandbox.path("www"), None),
            sandbox,
        }
    }

    /// Returns a mirror with one kernel, [`GA`] of Ubuntu 22.04.
    pub fn with_jammy() -> Self {
        let mirror = Self::new();
        mirror.parts(&[GA]);
        let script =
            format!("ubuntu_kernel jammy-updates/main {GA} linux-image-generic; apt_index jammy");
        mirror.make("ubuntu", &script);
        mirror
    }

    /// Writes `parts/RELEASE` for each of `releases`.
    pub fn parts(&self, releases: &[&str]) {
        for release in releases {
            let (types, folder) = (types(release), format!("parts/{release}"));
            let write = |name, bytes: &[u8]| self.sandbox.write(format!("{folder}/{name}"), bytes);
            write("image", &image::kernel(release, Some(&types)));
            write("image-without-btf", &image::kernel(release, None));
            write("vmlinux.btf", &types.bytes());
            let title = format!("# Linux/x86 {release} Kernel Configuration");
            write("config", format!("{title}\nCONFIG_BPF=y\n").as_bytes());
            write("modules.order", b"kernel/ib_core.ko\nkernel/ib_umad.ko\n");
            for name in ["ib_core", "ib_umad"] {
                typed_module(
                    &self.sandbox,
                    &format!("{folder}/{name}.ko"),
                    name,
                    &types,
                    8,
                );
            }
        }
    }

    /// Runs `script` with the functions of `repos.sh`, which then write to `www/DISTRO`.
    #[track_caller]
    pub fn make(&self, distro: &str, script: &str) {
        let library = root().join("probe-user/tests/names/repos.sh");
        let (library, address) = (library.display(), self.server.address);
        let start = format!("source '{library}'; DISTRO={distro} MIRROR=http://{address}");
        shell(&self.sandbox, &format!("{start}\n{script}"));
    }

    /// Returns a kcompat command with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command();
        for variable in kcompat_distro::mirror_variables() {
            let name = variable.rsplit('_').next().unwrap().to_lowercase();
            command.env(variable, self.server.url(&name));
        }
        for (variable, value) in [
            ("ALL_PROXY", &*self.proxy.url("")),
            ("HTTPS_PROXY", &self.proxy.url("")),
            ("HTTP_PROXY", &self.proxy.url("")),
            ("NO_PROXY", "127.0.0.1"),
        ] {
            command
                .env(variable, value)
                .env_remove(variable.to_lowercase());
        }
        command.env_remove("KCOMPAT_MIRROR_DEBIAN_SECURITY");
        command.args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub fn kcompat(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    pub fn clear_cache(&self) {
        shell(&self.sandbox, "rm -rf ../cache");
    }

    /// Returns the names of the files in the cache's folder of packages.
    pub fn cached_packages(&self) -> Vec<String> {
        let listed = shell(
            &self.sandbox,
            "mkdir -p ../cache/packages; ls -A ../cache/packages",
        );
        listed.lines().map(str::to_owned).collect()
    }

    /// Returns one field of each kernel that `line` lists, joined by spaces.
    #[track_caller]
    pub fn field(&self, line: &str, field: &str) -> String {
        let run = self.kcompat(&format!("{line} --format json"));
        let document = run.assert_status(0).json();
        let kernels = list(&document["kernels"]).iter();
        let values: Vec<_> = kernels
            .map(|kernel| kernel[field].as_str().unwrap())
            .collect();
        values.join(" ")
    }

    /// Returns the releases that `name` selects.
    #[track_caller]
    pub fn available(&self, name: &str) -> String {
        self.field(&format!("kernels --available {name}"), "release")
    }

    /// Asserts that `name` is one kernel of `release`, with its types, modules, symbols and image,
    /// and that the name in the output selects the same. Returns that kernel.
    #[track_caller]
    pub fn assert_whole(&self, name: &str, release: &str) -> Value {
        assert_eq!(self.available(name), release, "{name}");
        let run = self.kcompat(&format!("kernels -k {name} --format json"));
        assert_eq!(run.stderr, "", "{name}");
        let document = run.assert_status(0).json();
        let [kernel] = list(&document["kernels"]) else {
            panic!("{name}: not one kernel");
        };
        let evidence = &kernel["evidence"];
        assert_eq!(
            json!([
                kernel["release"],
                kernel["extent"],
                kernel["bootable"],
                evidence["modules"],
                evidence["kallsyms"]
            ]),
            json!([release, "package", true, ["ib_core", "ib_umad"], true]),
            "{name}"
        );
        // Arch's config is only inside the image.
        assert_eq!(evidence["config"], !name.starts_with("arch:"), "{name}");
        let exact = kernel["source"].as_str().unwrap();
        assert!(exact.ends_with(&format!("@{release}")), "{exact}");
        let again = format!("kernels -k {exact}");
        assert_eq!(self.field(&again, "id"), kernel["id"], "{exact}");
        self.kcompat(&format!("import {name} --image --modules * --into whole"))
            .assert_status(0);
        kernel.clone()
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let requests = self.proxy.take_requests();
        assert!(
            requests.is_empty() || thread::panicking(),
            "another host was asked: {requests:?}"
        );
    }
}

/// Returns types that differ for each release. Those of `64k` and `aarch64` releases are arm64's.
fn types(release: &str) -> Btf {
    let mut types = image::types(4 + 4 * (crc32fast::hash(release.as_bytes()) % 4096));
    let is_arm64 = release.contains("aarch64") || release.ends_with("64k");
    let register = if is_arm64 { "orig_x0" } else { "orig_ax" };
    types.structure("pt_regs", 8, &[(register, Btf::LONG, 0)]);
    types
}
