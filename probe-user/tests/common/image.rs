//! Builds a tiny flat arm64 kernel image, with BTF, kallsyms, an mcount table and one trace event.

use super::btf::Btf;

/// The image's link address.
const BASE: u64 = 0xffff_8000_8000_0000;
/// Enough functions for three kallsyms markers. Every second one is traceable.
pub const FUNCTIONS: usize = 600;

/// The layout of the kallsyms tables.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Kallsyms {
    /// That of Linux 6.4.
    Current,
    /// That of Linux 4.18, whose count and markers have 8 bytes.
    Wide { alignment: usize },
}

#[derive(Default)]
struct Image {
    bytes: Vec<u8>,
    symbols: Vec<(usize, String)>,
}

impl Image {
    /// Adds `bytes` as `symbol`, whose first letter is its kallsyms type, and returns their
    /// address.
    fn add(&mut self, symbol: &str, bytes: &[u8]) -> u64 {
        self.align();
        self.symbols.push((self.bytes.len(), symbol.to_owned()));
        self.bytes.extend(bytes);
        BASE + (self.bytes.len() - bytes.len()) as u64
    }

    fn pointers(&mut self, symbol: &str, pointers: &[u64]) -> u64 {
        let bytes: Vec<_> = pointers
            .iter()
            .flat_map(|pointer| pointer.to_le_bytes())
            .collect();
        self.add(symbol, &bytes)
    }

    fn align(&mut self) {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
    }

    /// Appends the kallsyms tables, with one token per character.
    fn finish(mut self, layout: Kallsyms) -> Vec<u8> {
        let symbols = std::mem::take(&mut self.symbols);
        let (width, alignment) = match layout {
            Kallsyms::Current => (4, 8),
            Kallsyms::Wide { alignment } => (8, alignment),
        };
        let word = |value: usize| value.to_le_bytes().into_iter().take(width);
        let (mut names, mut markers) = (Vec::new(), Vec::new());
        for (index, (_, name)) in symbols.iter().enumerate() {
            if index % 256 == 0 {
                markers.extend(word(names.len()));
            }
            names.extend([name.len() as u8].into_iter().chain(name.bytes()));
        }
        let mut table = |bytes: Vec<u8>| {
            let start = self.bytes.len().next_multiple_of(alignment);
            self.bytes.resize(start, 0);
            self.bytes.extend(bytes);
        };
        let offsets = symbols
            .iter()
            .flat_map(|&(at, _)| (at as u32).to_le_bytes());
        if layout != Kallsyms::Current {
            table(offsets.clone().collect());
            table(BASE.to_le_bytes().into());
        }
        table(word(symbols.len()).collect());
        table(names);
        table(markers);
        let letter = |byte: u8| {
            if byte.is_ascii_alphanumeric() {
                byte
            } else {
                b'_'
            }
        };
        table((0..=u8::MAX).flat_map(|byte| [letter(byte), 0]).collect());
        table(
            (0..256u16)
                .flat_map(|token| (2 * token).to_le_bytes())
                .collect(),
        );
        if layout == Kallsyms::Current {
            table(offsets.collect());
        }
        self.bytes
    }
}

pub fn kernel(release: &str, btf: Option<&Btf>) -> Vec<u8> {
    kernel_with(release, btf, Kallsyms::Current)
}

pub fn kernel_with(release: &str, btf: Option<&Btf>, layout: Kallsyms) -> Vec<u8> {
    let mut image = Image::default();
    image.add("T_text", &[&[0; 0x38][..], b"ARM\x64"].concat());
    let functions: Vec<_> = (0..FUNCTIONS)
        .map(|index| image.add(&format!("tf{index}"), &[1; 16]))
        .collect();
    image.add(
        "Dlinux_banner",
        format!("Linux version {release} (a@b)\0").as_bytes(),
    );
    let system = image.add("dsystem", b"demo\0");
    let class = image.pointers("devent_class_family", &[system]);
    let tracepoint = image.pointers("D__tracepoint_ping", &[0]);
    let event = image.pointers("devent_ping", &[0, 0, class, tracepoint]);

    image.add("T__init_begin", &[]);
    let freed = image.add("tat_boot", &[1; 16]);
    let sites = functions
        .iter()
        .step_by(2)
        .chain([&freed])
        .map(|function| function - 8);
    image.pointers("D__start_mcount_loc", &sites.collect::<Vec<_>>());
    image.add("D__stop_mcount_loc", &[]);
    image.add("D__start_ftrace_events", &[]);
    image.pointers("d__event_ping", &[event]);
    image.add("D__stop_ftrace_events", &[]);
    image.add("T__init_end", &[]);
    if let Some(btf) = btf {
        image.add("R__start_BTF", &btf.bytes());
        image
            .symbols
            .push((image.bytes.len(), "R__stop_BTF".to_owned()));
    }
    image.finish(layout)
}

/// Returns BTF that kcompat takes for a vmlinux, with a `struct s` of `size` bytes.
pub fn types(size: u32) -> Btf {
    let mut btf = Btf::new();
    btf.function("start_kernel", 0, &[]);
    btf.structure("s", size, &[("a", Btf::INT, 0)]);
    btf
}
