//! Reads the few facts of a config that are needed to assemble a kernel, without checking the file.

use memchr::memmem;

use crate::{arch::Arch, identity::Version};

/// The unchecked text of a config.
#[derive(Clone, Copy)]
pub struct RawConfig<'a>(pub &'a [u8]);

impl<'a> RawConfig<'a> {
    /// Whether the text sets a kernel option, or has the title that Kconfig writes.
    pub fn is_kernel_config(self) -> bool {
        self.0
            .split(|&byte| byte == b'\n')
            .map(<[u8]>::trim_ascii)
            .any(|line| {
                line.starts_with(b"# Linux/")
                    || (line.starts_with(b"CONFIG_") && line.contains(&b'='))
            })
    }

    /// Whether `CONFIG_{option}` is `y`.
    pub fn is_set(self, option: &str) -> bool {
        self.value(option) == Some("y")
    }

    /// Returns the upstream version in the title, `# Linux/x86 6.1.176 Kernel Configuration`.
    pub fn title_version(self) -> Option<&'a str> {
        let start = &self.0[..self.0.len().min(1024)];
        let version = rest_of_line(start, "# Linux/")?.split(' ').nth(1)?;
        Version::parse(version).map(|_| version)
    }

    /// Returns the release, which Debian and Red Hat put in `CONFIG_BUILD_SALT`. For others, the
    /// title comes closest.
    pub fn release(self) -> Option<&'a str> {
        let salt = self
            .value("BUILD_SALT")
            .filter(|salt| Version::parse(salt).is_some());
        salt.or_else(|| self.title_version())
    }

    pub fn arch(self) -> Option<Arch> {
        let has = |option| self.is_set(option);
        Some(match self.is_big_endian() {
            true if has("S390") => Arch::S390x,
            false if has("X86_64") => Arch::Amd64,
            false if has("X86_32") => Arch::I386,
            false if has("ARM64") => Arch::Arm64,
            false if has("ARM") => Arch::Armhf,
            false if has("PPC64") => Arch::Ppc64el,
            false if has("RISCV") && has("64BIT") => Arch::Riscv64,
            _ => return None,
        })
    }

    pub fn is_big_endian(self) -> bool {
        self.is_set("CPU_BIG_ENDIAN") || self.is_set("S390")
    }

    fn value(self, option: &str) -> Option<&'a str> {
        Some(rest_of_line(self.0, &format!("CONFIG_{option}="))?.trim_matches('"'))
    }
}

/// Returns the rest of the first line that starts with `prefix`.
fn rest_of_line<'a>(text: &'a [u8], prefix: &str) -> Option<&'a str> {
    let start = memmem::find_iter(text, prefix).find(|&at| at == 0 || text[at - 1] == b'\n')?;
    let rest = text[start + prefix.len()..]
        .split(|&byte| byte == b'\n')
        .next()?;
    str::from_utf8(rest).ok().map(str::trim)
}
