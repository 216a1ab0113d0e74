//! The numbers of a kernel release.

use memchr::memmem;

/// The numbers of a release, which sort as versions do: 4.8 before 4.10.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Version(Vec<u64>);

impl Version {
    /// Parses a release that begins with `MAJOR.MINOR`.
    pub fn parse(release: &str) -> Option<Self> {
        let (major, rest) = release.split_once('.')?;
        let is_number = !major.is_empty() && major.bytes().all(|byte| byte.is_ascii_digit());
        if !is_number || !starts_with_digit(rest) {
            return None;
        }
        let numbers = release
            .split(|letter: char| !letter.is_ascii_digit())
            .filter(|digits| !digits.is_empty())
            .map(|digits| digits.parse().unwrap_or(u64::MAX));
        Some(Self(numbers.collect()))
    }

    /// Returns the major and minor numbers.
    pub fn series(&self) -> (u64, u64) {
        (self.0[0], self.0[1])
    }

    /// Returns the number after the series.
    pub fn patch(&self) -> u64 {
        self.0.get(2).copied().unwrap_or(0)
    }
}

pub fn starts_with_digit(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit())
}

/// Searches `bytes` for the banner that `/proc/version` shows, and returns the release in it.
pub fn banner_release(bytes: &[u8]) -> Option<String> {
    const BANNER: &[u8] = b"Linux version ";
    memmem::find_iter(bytes, BANNER).find_map(|at| {
        let rest = &bytes[at + BANNER.len()..];
        let mut words = rest[..rest.len().min(128)].split(|byte| !byte.is_ascii_graphic());
        let release = str::from_utf8(words.next()?).ok()?;
        Version::parse(release).map(|_| release.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn versions_sort_by_number() {
        let mut releases = ["4.10.0-42", "5.4.0-1059", "4.8.0-58", "5.4.0-91"];
        releases.sort_by_key(|release| Version::parse(release));
        assert_eq!(
            releases,
            ["4.8.0-58", "4.10.0-42", "5.4.0-91", "5.4.0-1059"]
        );
    }
}
