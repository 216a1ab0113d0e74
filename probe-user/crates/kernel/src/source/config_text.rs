//! The little of a config that is needed to put a kernel together.

use memchr::memmem;

use super::{Arch, Version};

/// The value of `CONFIG_{option}`.
fn value<'a>(config: &'a [u8], option: &str) -> Option<&'a str> {
    let line = line_after(config, &format!("CONFIG_{option}="))?;
    Some(line.trim_matches('"'))
}

fn line_after<'a>(config: &'a [u8], start: &str) -> Option<&'a str> {
    let mut places = memmem::find_iter(config, start);
    let at = places.find(|&at| at == 0 || config[at - 1] == b'\n')? + start.len();
    let line = config[at..].split(|&byte| byte == b'\n').next()?;
    str::from_utf8(line).ok().map(str::trim)
}

pub fn is_set(config: &[u8], option: &str) -> bool {
    value(config, option) == Some("y")
}

/// The upstream version in `# Linux/x86 6.1.176 Kernel Configuration`.
pub fn title(config: &[u8]) -> Option<&str> {
    let start = &config[..config.len().min(1024)];
    let version = line_after(start, "# Linux/")?.split(' ').nth(1)?;
    Version::parse(version).map(|_| version)
}

/// Debian and Red Hat put the release in `CONFIG_BUILD_SALT`. Others' titles come closest.
pub fn release(config: &[u8]) -> Option<&str> {
    let salt = value(config, "BUILD_SALT").filter(|salt| Version::parse(salt).is_some());
    salt.or_else(|| title(config))
}

pub fn arch(config: &[u8]) -> Option<Arch> {
    let has = |option| is_set(config, option);
    Some(match is_big_endian(config) {
        true if has("S390") => Arch::S390x,
        true => return None,
        false if has("X86_64") => Arch::Amd64,
        false if has("X86_32") => Arch::I386,
        false if has("ARM64") => Arch::Arm64,
        false if has("ARM") => Arch::Armhf,
        false if has("PPC64") => Arch::Ppc64el,
        false if has("RISCV") && has("64BIT") => Arch::Riscv64,
        false => return None,
    })
}

pub fn is_big_endian(config: &[u8]) -> bool {
    is_set(config, "CPU_BIG_ENDIAN") || is_set(config, "S390")
}
