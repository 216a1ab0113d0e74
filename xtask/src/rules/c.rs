//! Finds things in C that is laid out in the kernel's coding style.

pub(super) fn strip_comments(text: &str) -> String {
    let mut pieces = text.split("/*");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.filter_map(|piece| Some(piece.split_once("*/")?.1));
    std::iter::once(first).chain(rest).collect()
}

/// Returns the body of the function's longest definition, since any others are stubs.
pub(super) fn function_body<'a>(source: &'a str, function: &str) -> Option<&'a str> {
    let start = format!("{function}(");
    let bodies = source.match_indices(&start).filter_map(|(at, _)| {
        let is_whole_name = source[..at].ends_with(['\n', ' ', '*']);
        let rest = source[at..].split_once(')')?.1.strip_prefix("\n{")?;
        Some(rest.split_once("\n}")?.0).filter(|_| is_whole_name)
    });
    bodies.max_by_key(|body| body.len())
}

/// Returns the name and the initialiser of each variable of the type `struct NAME`.
pub(super) fn variables<'a>(source: &'a str, name: &str) -> Vec<(&'a str, &'a str)> {
    let start = format!("struct {name} ");
    let found = source.match_indices(&start).filter_map(|(at, _)| {
        let rest = &source[at + start.len()..];
        let (line, _) = rest.split_once('\n')?;
        let body =
            (line.contains('=') && line.ends_with('{')).then(|| between(rest, "{", "\n}"))?;
        Some((leading_word(rest), body?))
    });
    found.collect()
}

/// Returns the value that an initialiser gives to `member`.
pub(super) fn member<'a>(initialiser: &'a str, member: &str) -> Option<&'a str> {
    initialiser.split(',').find_map(|assignment| {
        let (left, value) = assignment.split_once('=')?;
        let name = left.trim_end().rsplit_once('.')?.1;
        (name == member).then(|| value.trim())
    })
}

/// Returns the arguments of each use of a function or macro, up to the first closing parenthesis.
pub(super) fn calls<'a>(source: &'a str, name: &str) -> Vec<Vec<&'a str>> {
    let start = format!("{name}(");
    let found = source.match_indices(&start).filter_map(|(at, _)| {
        let (arguments, _) = source[at + start.len()..].split_once(')')?;
        let arguments = arguments.split(',');
        let arguments = arguments.map(|it| it.trim_matches([' ', '\t', '\n', '\\']));
        (!source[..at].ends_with(is_identifier_char)).then(|| arguments.collect())
    });
    found.collect()
}

/// Returns the name of each enumerator, and its value if that is written.
pub(super) fn enumerators<'a>(source: &'a str, name: &str) -> Vec<(&'a str, Option<&'a str>)> {
    let body = between(source, &format!("enum {name} {{"), "}").unwrap_or_default();
    let items = body.split(',').map(str::trim).filter(|it| !it.is_empty());
    let value = |item: &'a str| Some(item.split_once('=')?.1.trim());
    items.map(|it| (leading_word(it), value(it))).collect()
}

/// Returns the config options of the `#ifdef`s that are open at the end of `text`.
pub(super) fn open_ifdefs(text: &str) -> impl Iterator<Item = &str> {
    let mut open = Vec::new();
    for line in text.lines() {
        if line.starts_with("#if") {
            open.push(line.strip_prefix("#ifdef CONFIG_").map(leading_word));
        } else if line.starts_with("#endif") {
            open.pop();
        } else if line.starts_with("#el") {
            open.pop();
            open.push(None);
        }
    }
    open.into_iter().flatten()
}

pub(super) fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    (text.split(|c| !is_identifier_char(c))).filter(|word| !word.is_empty())
}

pub(super) fn words_after<'a>(text: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(leading_word)
}

pub(super) fn leading_word(text: &str) -> &str {
    &text[..text.len() - text.trim_start_matches(is_identifier_char).len()]
}

pub(super) fn trailing_word(text: &str) -> &str {
    &text[text.trim_end_matches(is_identifier_char).len()..]
}

fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn initialisers_are_found_and_declarations_are_not() {
        let source = "extern struct ops weak;\nstruct ops one = {\n\t.a\t= &x[0],\n\t.ba = 2\n};\n";
        let [("one", body)] = variables(source, "ops")[..] else {
            panic!("{:?}", variables(source, "ops"));
        };
        assert_eq!(member(body, "a"), Some("&x[0]"));
        assert_eq!(member(body, "ba"), Some("2"));
    }

    #[test]
    fn a_call_is_matched_by_its_whole_name() {
        assert_eq!(calls("ID(a,\n\tb) MY_ID(c)", "ID"), [["a", "b"]]);
    }
}
