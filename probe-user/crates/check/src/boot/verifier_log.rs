//! Picks the reason and the last instructions out of the verifier's log of a refused program.
//!
//! The log is a trace of one path: instructions, source lines and register states. The reason
//! follows the last instruction, and then come statistics. From Linux 7.3, a report in prose stands
//! between the two.

/// How many instructions an excerpt has.
const EXCERPT_INSTRUCTIONS: usize = 3;
/// How many lines of the reason are kept. Longer ones list references or registers.
const MAX_REASON_LINES: usize = 4;
/// The most bytes of a line that are kept. A register state can run to thousands.
const MAX_LINE: usize = 200;

/// The beginnings of lines that are neither an instruction nor a reason.
const COMMENTARY: &[&str] = &[
    " ",
    "; ",
    "from ",
    "func#",
    "Func#",
    "Validating ",
    "caller:",
    "callee:",
    "returning from callee:",
    "to caller at ",
    "mark_precise:",
    "last_idx ",
    "regs=",
    "parent ",
    "processed ",
    "verification time ",
    "stack depth ",
    "subprog ",
    "insns processed ",
];
/// Parts of lines that are printed for programs which load, too.
const HARMLESS: &[&str] = &[
    " has btf_id ",
    "size cannot be determined",
    "type is not a struct",
    "Unrecognized arg#",
];

#[derive(Debug, Default)]
pub struct VerifierLog<'a> {
    /// The last few instructions of the path.
    instructions: Vec<&'a str>,
    pub last_instruction: Option<Instruction>,
    /// The verifier's last words; empty if it refused in silence.
    pub reason: Vec<&'a str>,
    /// The advice that ends the report.
    pub suggestion: Option<String>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Instruction {
    /// Counted from the start of the program, with its subprograms appended.
    pub index: usize,
    /// `None` where libbpf has rewritten the line of an instruction that it poisoned.
    pub opcode: Option<u8>,
}

impl<'a> VerifierLog<'a> {
    pub fn parse(log: &'a str) -> Self {
        let (trace, report) = log
            .split_once("\nVerification failed: ")
            .unwrap_or((log, ""));
        let mut parsed = Self {
            suggestion: suggestion(report),
            ..Self::default()
        };
        for line in trace.lines() {
            let line = line[..line.floor_char_boundary(MAX_LINE)].trim_end();
            if let Some(instruction) = instruction(line) {
                push_last(&mut parsed.instructions, line, EXCERPT_INSTRUCTIONS);
                parsed.last_instruction = Some(instruction);
                parsed.reason.clear();
            } else if !is_commentary(line) {
                push_last(&mut parsed.reason, line, MAX_REASON_LINES);
            }
        }
        if parsed.reason.is_empty() {
            parsed.reason.extend(report.lines().next());
        }
        parsed
    }

    /// Returns the last instructions and the reason, without the log's padding.
    pub fn excerpt(&self) -> Vec<String> {
        let squeeze = |line: &&str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        self.instructions
            .iter()
            .chain(&self.reason)
            .map(squeeze)
            .collect()
    }
}

fn push_last<'a>(lines: &mut Vec<&'a str>, line: &'a str, limit: usize) {
    if lines.len() == limit {
        lines.remove(0);
    }
    lines.push(line);
}

/// Splits a line of the form `7: REST`.
fn numbered(line: &str) -> Option<(usize, &str)> {
    let (index, rest) = line.split_once(':')?;
    Some((index.parse().ok()?, rest.trim_start()))
}

/// Parses `7: (79) r1 = *(u64 *)(r0 +0)`, or libbpf's `7: <invalid CO-RE relocation>`.
fn instruction(line: &str) -> Option<Instruction> {
    let (index, rest) = numbered(line)?;
    let opcode = match rest.strip_prefix('(') {
        Some(rest) => Some(u8::from_str_radix(rest.get(..2)?, 16).ok()?),
        None if rest.starts_with('<') => None,
        None => return None,
    };
    Some(Instruction { index, opcode })
}

fn is_commentary(line: &str) -> bool {
    line.is_empty()
        || line == ";"
        || numbered(line).is_some()
        || COMMENTARY.iter().any(|start| line.starts_with(start))
        || HARMLESS.iter().any(|part| line.contains(part))
}

/// Returns the indented paragraph below `Suggestion:`.
fn suggestion(report: &str) -> Option<String> {
    let (_, rest) = report.split_once("\nSuggestion:\n")?;
    let lines = rest.lines().take_while(|line| line.starts_with(' '));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    (!words.is_empty()).then(|| words.join(" "))
}
