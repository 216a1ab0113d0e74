//! The source lines of instructions, from `.BTF.ext`.

use kcompat_btf::Btf;
use kcompat_report::Location;

/// The most bytes of a path or a source line that a finding keeps.
const MAX_TEXT: usize = 1024;

/// A `struct bpf_line_info`. It covers the instructions up to the next one.
pub(super) struct LineInfo {
    pub insn: u32,
    pub file_name_offset: u32,
    pub line_offset: u32,
    pub line_and_column: u32,
}

impl LineInfo {
    pub fn at(&self) -> usize {
        self.insn as usize
    }

    /// Returns `None` for line 0, which marks code that the compiler generated.
    pub fn location(&self, btf: &Btf) -> Option<Location> {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT)].to_owned();
        let line = self.line_and_column >> 10;
        (line != 0).then_some(Location {
            file: cut(btf.str_at(self.file_name_offset)?),
            line,
            column: self.line_and_column & 0x3ff,
            text: cut(btf.str_at(self.line_offset).unwrap_or_default()),
        })
    }
}
