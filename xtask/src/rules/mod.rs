//! Derives the tables in `probe-user/crates/releases/tables` from Linux's source.
//!
//! `tree` reads one series' source, `table` stores what changed from series to series, and each
//! other module derives one table.

mod c;
mod events;
mod ids;
mod jit;
mod kfuncs;
mod lists;
mod prototypes;
mod switches;
mod table;
mod tree;

use std::path::PathBuf;

use anyhow::{Context, Error, Result};

use self::table::{Rows, Series, Table};
use self::tree::Tree;
use crate::{debian, workspace};

const FOLDER: &str = "probe-user/crates/releases/tables";

/// One table's file, the comment that opens it, and its rows for one series.
struct Generator {
    file: &'static str,
    header: &'static str,
    rows: fn(&Tree) -> Result<Rows>,
}

const GENERATORS: &[Generator] = &[
    ids::GENERATOR,
    switches::GENERATOR,
    prototypes::GENERATOR,
    kfuncs::GENERATOR,
    lists::GENERATOR,
    jit::GENERATOR,
    events::GENERATOR,
];

/// A series to derive, and its unpacked source if it is not to be downloaded.
#[derive(Clone)]
pub struct Source {
    series: Series,
    folder: Option<PathBuf>,
}

impl std::str::FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (series, folder) = text.split_once('=').unzip();
        Ok(Self {
            series: series.unwrap_or(text).parse()?,
            folder: folder.map(PathBuf::from),
        })
    }
}

/// Derives the rows of `sources`, or of every series in the tables, and keeps the other series'.
pub fn write(mut sources: Vec<Source>) -> Result<()> {
    let path = |generator: &Generator| workspace::root().join(FOLDER).join(generator.file);
    let tables = GENERATORS.iter().map(|it| Table::read(&path(it)));
    let mut tables = tables.collect::<Result<Vec<_>>>()?;
    let is_refresh = sources.is_empty();
    if is_refresh {
        let source = |series| Source {
            series,
            folder: None,
        };
        sources.extend(tables[0].series().map(source));
    }
    for Source { series, folder } in sources {
        let download = || {
            debian::source(&series.to_string(), "rules", tree::FOLDERS)
                .with_context(|| format!("no source is at hand; give it as {series}=FOLDER"))
        };
        let tree = match folder.map_or_else(download, Ok) {
            // Debian drops the source of a series that no release has.
            Err(error) if is_refresh => {
                eprintln!("xtask: warning: the rows of {series} stay as they are: {error:#}");
                continue;
            }
            folder => Tree::open(folder?)?,
        };
        for (generator, table) in GENERATORS.iter().zip(&mut tables) {
            let rows = (generator.rows)(&tree)
                .with_context(|| format!("cannot derive {} for {series}", generator.file))?;
            table.insert(series, rows);
        }
    }
    (GENERATORS.iter().zip(tables)).try_for_each(|(it, table)| table.write(&path(it), it.header))
}
