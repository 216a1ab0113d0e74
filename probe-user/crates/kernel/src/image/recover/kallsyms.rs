//! Decodes the tables behind `/proc/kallsyms`, as the kernel's `scripts/kallsyms.c` writes them.
//!
//! They are in this order, each aligned to a pointer or less. Up to Linux 4.19 the number and the
//! markers are as wide as a pointer, and on arm64 and PowerPC each table is aligned to 256 bytes.
//!
//! - up to Linux 6.3, an offset for each symbol, and their base;
//! - the number of symbols;
//! - each symbol's length and tokens;
//! - a marker for each 256th symbol, which is its offset in those;
//! - in some releases, an index by name;
//! - the 256 tokens, and the offset of each;
//! - from Linux 6.4, the offsets.

use memchr::memmem;

use super::word::is_word;

/// A digit is always its own token, so these mark the token table.
const DIGITS: &[u8] = b"\x000\x001\x002\x003\x004\x005\x006\x007\x008\x009\x00";
const TOKENS: usize = 256;
const SYMBOLS_PER_MARKER: usize = 256;
/// `KSYM_NAME_LEN`, and the class.
const MAX_NAME_LEN: usize = 513;
/// Ten times what a distribution's kernel has.
const MAX_SYMBOLS: usize = 1 << 21;
/// The limit on the total length of all names.
const MAX_NAMES_LEN: usize = 128 << 20;
/// How many offsets that look like a table's start are tried. A real image has one or two.
const MAX_TRIES: usize = 16;
/// What `.align 8` means where the assembler takes it as a power of two.
const WIDE_ALIGNMENT: usize = 256;

pub struct Symbol {
    /// The letter that `nm` would show.
    pub class: char,
    pub name: String,
}

pub struct Table<'a> {
    /// The symbols, in the order of their addresses.
    pub symbols: Vec<Symbol>,
    words: Words<'a>,
    /// The offset of the number of symbols.
    count_at: usize,
    /// The offset of the end of the token index.
    end: usize,
}

/// The image, read as integers of its byte order.
#[derive(Clone, Copy)]
struct Words<'a> {
    bytes: &'a [u8],
    big_endian: bool,
}

impl Words<'_> {
    fn get<const N: usize>(self, at: usize) -> Option<usize> {
        let mut bytes = *self.bytes.get(at..)?.first_chunk::<N>()?;
        if !self.big_endian {
            bytes.reverse();
        }
        Some(
            bytes
                .iter()
                .fold(0, |word, &byte| word << 8 | usize::from(byte)),
        )
    }
}

impl<'a> Table<'a> {
    pub fn find(bytes: &'a [u8], big_endian: bool) -> Option<Self> {
        let words = Words { bytes, big_endian };
        let candidates = memmem::find_iter(bytes, DIGITS);
        let mut tables = candidates
            .filter_map(|at| tokens(words, at + 1))
            .take(MAX_TRIES);
        tables.find_map(|(tokens, start, end)| {
            let narrow = markers::<4>(words, start).take(MAX_TRIES);
            let (count_at, symbols) = narrow
                .chain(markers::<8>(words, start).take(MAX_TRIES))
                .find_map(|(at, markers)| names(words, at, &markers, &tokens))?;
            Some(Self {
                symbols,
                words,
                count_at,
                end,
            })
        })
    }

    /// Returns the symbols' addresses under each known position and encoding of the offsets that
    /// leaves them sorted. They are relative to an unknown base.
    pub fn candidate_addresses(&self) -> impl Iterator<Item = Vec<i64>> {
        let len = 4 * self.symbols.len();
        let after = [self.end.next_multiple_of(4), self.end.next_multiple_of(8)];
        let before = [4, 8, 12, 16].map(|gap| self.count_at.checked_sub(gap + len));
        let far_before = self.count_at.checked_sub(WIDE_ALIGNMENT + len);
        let far_before = far_before.map(|start| start - start % WIDE_ALIGNMENT);
        let encodings: [fn(u32, usize) -> i64; 3] = [
            |offset, _| offset.into(),
            // x86 up to 6.14: per-CPU symbols are absolute, and all others count down from -1.
            |offset, _| match i64::from(offset.cast_signed()) {
                below @ ..0 => -1 - below,
                _ => i64::from(i32::MIN),
            },
            // From Linux 7.0: each is relative to its own address.
            |offset, index| i64::from(offset.cast_signed()) + 4 * index as i64,
        ];
        let starts = after
            .into_iter()
            .chain(before.into_iter().flatten())
            .chain(far_before);
        let choices = starts.flat_map(move |start| encodings.map(|decode| (start, decode)));
        choices.filter_map(|(start, decode)| {
            let address = |index| {
                Some(decode(
                    self.words.get::<4>(start + 4 * index)? as u32,
                    index,
                ))
            };
            let addresses = (0..self.symbols.len())
                .map(address)
                .collect::<Option<Vec<_>>>()?;
            addresses.is_sorted().then_some(addresses)
        })
    }
}

/// Given the offset `zero` of the token `0`, returns the tokens, the offset at which they start,
/// and the offset at which their index ends.
fn tokens(words: Words<'_>, zero: usize) -> Option<(Vec<&str>, usize, usize)> {
    let mut end = zero;
    for _ in usize::from(b'0')..TOKENS {
        let rest = words.bytes.get(end..)?;
        end += memchr::memchr(0, &rest[..rest.len().min(MAX_NAME_LEN)])? + 1;
    }
    [4, 8, WIDE_ALIGNMENT].into_iter().find_map(|alignment| {
        let index = end.next_multiple_of(alignment);
        let token_offset = |token: usize| words.get::<2>(index + 2 * token);
        let start = zero.checked_sub(token_offset(b'0'.into())?)?;
        let text = str::from_utf8(&words.bytes[start..end - 1]).ok()?;
        let tokens: Vec<_> = text.split('\0').collect();
        let is_indexed = |(number, token): (usize, &&str)| {
            token_offset(number) == Some(token.as_ptr().addr() - text.as_ptr().addr())
                && is_word(token)
        };
        (tokens.len() == TOKENS && tokens.iter().enumerate().all(is_indexed)).then_some((
            tokens,
            start,
            index + 2 * TOKENS,
        ))
    })
}

/// Returns each run of `N`-byte words before `limit` that starts at zero and rises as markers do,
/// with its offset. The nearest comes first.
fn markers<const N: usize>(
    words: Words<'_>,
    limit: usize,
) -> impl Iterator<Item = (usize, Vec<usize>)> {
    let steps = 2 * SYMBOLS_PER_MARKER..=(MAX_NAME_LEN + 2) * SYMBOLS_PER_MARKER;
    // The index by name can lie between, with three bytes for each symbol.
    let words_before = (limit.saturating_sub(4 * MAX_SYMBOLS) / N..limit / N).rev();
    words_before.filter_map(move |word| {
        let mut run = vec![words.get::<N>(N * word).filter(|&first| first == 0)?];
        while run.len() <= MAX_SYMBOLS / SYMBOLS_PER_MARKER
            && let Some(next) = words.get::<N>(N * (word + run.len()))
            && steps.contains(&next.wrapping_sub(run[run.len() - 1]))
        {
            run.push(next);
        }
        (run.len() > 2).then_some((N * word, run))
    })
}

/// Returns the offset of the symbol count, and the symbols, if there are names that end at `end`
/// and agree with `markers`.
fn names(
    words: Words<'_>,
    end: usize,
    markers: &[usize],
    tokens: &[&str],
) -> Option<(usize, Vec<Symbol>)> {
    // What follows the markers can pass for one more.
    let nearest = end.checked_sub(markers[markers.len() - 2])?;
    let farthest = nearest.saturating_sub(2 * (MAX_NAME_LEN + 2) * SYMBOLS_PER_MARKER);
    let counts = (farthest / 4..=nearest / 4).rev().filter_map(|word| {
        let count = words.get::<4>(4 * word)?;
        let extra = markers
            .len()
            .checked_sub(count.div_ceil(SYMBOLS_PER_MARKER))?;
        (extra <= 1).then_some((4 * word, count))
    });
    counts.take(MAX_TRIES).find_map(|(count_at, count)| {
        let aligned = (count_at + 4).next_multiple_of(WIDE_ALIGNMENT);
        let mut starts = [count_at + 4, count_at + 8, aligned].into_iter();
        let symbols = starts
            .find_map(|start| expand(words.bytes.get(start..end)?, count, markers, tokens))?;
        Some((count_at, symbols))
    })
}

fn expand(names: &[u8], count: usize, markers: &[usize], tokens: &[&str]) -> Option<Vec<Symbol>> {
    let (mut symbols, mut at, mut total) = (Vec::new(), 0, 0);
    for index in 0..count {
        if index % SYMBOLS_PER_MARKER == 0 && markers[index / SYMBOLS_PER_MARKER] != at {
            return None;
        }
        let (len, skip) = match *names.get(at..)? {
            [low @ 0x80..=0xff, high, ..] => (usize::from(low & 0x7f) | usize::from(high) << 7, 2),
            [len, ..] => (len.into(), 1),
            [] => return None,
        };
        let numbers = names.get(at + skip..at + skip + len.min(MAX_NAME_LEN))?;
        let mut name: String = numbers
            .iter()
            .map(|&number| tokens[usize::from(number)])
            .collect();
        (at, total) = (at + skip + len, total + name.len());
        if name.is_empty() || name.len() > MAX_NAME_LEN || total > MAX_NAMES_LEN {
            return None;
        }
        let class = name.remove(0);
        symbols.push(Symbol { class, name });
    }
    // Only padding may be left.
    let rest = names.get(at..)?;
    let is_wide_padding = rest.len() < WIDE_ALIGNMENT && rest.iter().all(|&byte| byte == 0);
    (rest.len() < 8 || is_wide_padding).then_some(symbols)
}
