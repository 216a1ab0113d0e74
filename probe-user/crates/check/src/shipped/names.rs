//! Names the objects inside a binary by what they hold, since their offsets change with each build.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::program::Object;

/// Returns a distinct file name for each of one binary's objects.
pub fn of_embedded(objects: &[Object]) -> Vec<String> {
    let stems: Vec<_> = objects.iter().map(stem).collect();
    let name = |(index, stem): (usize, &String)| {
        let namesakes = (0..objects.len()).filter(|&other| other != index && stems[other] == *stem);
        let namesakes: Vec<_> = namesakes.collect();
        if namesakes.is_empty() {
            return format!("{stem}.o");
        }
        // Variants of one source go by something that only they have, or else by their order.
        let others: BTreeSet<_> = (namesakes.iter())
            .flat_map(|&other| items(&objects[other]))
            .collect();
        let own = items(&objects[index]).filter(|item| !others.contains(item));
        match own.min() {
            Some(item) => format!("{stem}+{item}.o"),
            None => {
                let earlier = namesakes.iter().filter(|&&other| other < index);
                format!("{stem}+{}.o", earlier.count() + 1)
            }
        }
    };
    stems.iter().enumerate().map(name).collect()
}

/// Returns the name of the source file that has the most programs, without its ending. Without
/// source lines it is the first program's name, in the order of the alphabet.
fn stem(object: &Object) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for program in &object.programs {
        let location = object.location(object.functions[program.function].code.start);
        if let Some(location) = location
            && let Some((stem, ending)) = base_name(&location.file).rsplit_once('.')
        {
            *counts.entry((ending == "h", stem.to_owned())).or_default() += 1;
        }
    }
    let sources = counts.into_iter();
    match sources.min_by_key(|&((is_header, _), count)| (is_header, Reverse(count))) {
        Some(((_, stem), _)) => stem,
        None => {
            let programs = object.programs.iter().map(|program| program.name.as_str());
            let first = programs.min().or_else(|| items(object).min());
            base_name(first.unwrap_or("object")).to_owned()
        }
    }
}

/// Returns the names of an object's programs, kinds of section and maps.
fn items(object: &Object) -> impl Iterator<Item = &str> {
    let programs = (object.programs.iter()).flat_map(|each| [&each.name, &each.section.name]);
    let names = programs.chain(object.maps.iter().map(|map| &map.name));
    names.filter_map(|name| name.split('/').next())
}

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Turns `lib/libfoo.so.1.2.3` into `lib/libfoo.so`.
pub fn without_library_version(path: &str) -> &str {
    let stem = path.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if stem.ends_with(".so") { stem } else { path }
}
