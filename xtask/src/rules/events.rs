//! The class of each trace event that shares its record's layout with others.

use anyhow::Result;

use super::{Generator, Rows, Tree, c};

pub(super) const GENERATOR: Generator = Generator {
    file: "events.txt",
    header: "# The class of each event that DEFINE_EVENT defines in include/trace/events.\n",
    rows,
};

const MACROS: [&str; 4] = [
    "DEFINE_EVENT",
    "DEFINE_EVENT_CONDITION",
    "DEFINE_EVENT_FN",
    "DEFINE_EVENT_PRINT",
];

fn rows(tree: &Tree) -> Result<Rows> {
    let mut rows = Rows::new();
    for header in tree.read_folder("include/trace/events")? {
        // An indented use is in a macro, and has the macro's parameters for its names.
        let definitions = header.split("\nDEFINE_").skip(1);
        for definition in definitions.map(|rest| format!("DEFINE_{rest}")) {
            if MACROS.contains(&c::leading_word(&definition))
                && let [_, class, event] = c::words(&definition).take(3).collect::<Vec<_>>()[..]
                && class != event
                && event != "name"
            {
                rows.insert(event.into(), class.into());
            }
        }
    }
    Ok(rows)
}
