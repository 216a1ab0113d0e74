//! The names that a program gives to its arguments, with libbpf's macros.
//!
//! The macros leave no trace of them in BTF's types, but the program's first source line has them.

use crate::load::ProgramLoad;

/// The macros whose first argument is the program's name, and whose others declare parameters.
const MACROS: [&str; 2] = ["BPF_PROG(", "BPF_KPROBE("];

/// Returns the name that the program declares for each parameter, as far as its first line goes.
pub fn parameter_names(load: &ProgramLoad<'_>) -> Vec<String> {
    let entry = load.object.functions[load.program.function].code.start;
    let line = load.object.location(entry);
    line.map_or_else(Vec::new, |line| {
        parse(&line.text).into_iter().map(str::to_owned).collect()
    })
}

fn parse(line: &str) -> Vec<&str> {
    let Some((_, rest)) = MACROS.iter().find_map(|start| line.split_once(start)) else {
        return Vec::new();
    };
    // A parenthesis either ends the list, or begins a declarator that is not worth parsing.
    let declarations = rest.split_inclusive([',', '(', ')']);
    let mut is_open = true;
    let declarations = declarations.map_while(|text| {
        let declaration = text.strip_suffix([',', ')']).filter(|_| is_open)?;
        is_open = text.ends_with(',');
        declaration.trim_end().rsplit([' ', '\t', '*']).next()
    });
    declarations.skip(1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_declarations_are_read() {
        assert_eq!(
            parse("int BPF_PROG(p, struct sock *sk, int n) { f(a, b); }"),
            ["sk", "n"]
        );
        assert_eq!(
            parse("int BPF_KPROBE(p, int a, void (*f)(int), int b)"),
            ["a"]
        );
        assert_eq!(parse("int BPF_PROG(p, int a, unsigned"), ["a"]);
        assert!(parse("int p(void *ctx)").is_empty());
    }
}
