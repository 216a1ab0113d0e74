//! What `diff` found, the causes first.

mod html;
pub mod json;

use anyhow::Result;
use kcompat_btf::layout::Member;
use kcompat_kernel::Kernel;
use kcompat_report::{
    Format,
    json::KernelEntry,
    markdown::Markdown,
    text::{CAUTION, FAINT, PLAIN, STRONG, Text},
    words::count,
};

use crate::{
    diff::{Diff, Entry},
    type_diff::{Change, ChangeKind, describe},
};

/// How many names are listed where there may be thousands, unless all are asked for.
const MOST_NAMES: usize = 12;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub kernels: &'a [Kernel],
    pub diff: &'a Diff,
    /// List every change, and not a summary of them.
    pub all_changes: bool,
}

/// A type that changed of itself, and what follows from that.
struct Story<'a> {
    title: String,
    sides: Option<&'a [Member; 2]>,
    changes: &'a [Change],
    /// Those that changed only because of what they hold, and most of all because of this.
    effects: Vec<&'a Entry>,
    /// The others that it changed, which are told of elsewhere.
    also: Vec<String>,
}

/// Names that came or went.
struct Roll {
    title: String,
    names: Vec<String>,
}

fn title(entry: &Entry) -> String {
    let home = entry.module.as_ref().map(|module| format!(" [{module}]"));
    format!(
        "{} {}{}",
        entry.kind.word(),
        entry.name,
        home.unwrap_or_default()
    )
}

fn sizes(sides: Option<&[Member; 2]>) -> String {
    match sides.map(|sides| sides.each_ref().map(Member::size)) {
        Some([old, new]) if old != new => {
            format!("{} -> {}", describe::offset(old), describe::size(new))
        }
        Some([same, _]) if same.0 > 0 => describe::size(same),
        _ => String::new(),
    }
}

/// Whether it was added or removed as a whole.
fn came_or_went(entry: &Entry) -> Option<&'static str> {
    match entry
        .changes
        .first()
        .filter(|_| entry.sides.is_none())?
        .kind
    {
        ChangeKind::Added { .. } => Some("added"),
        ChangeKind::Removed => Some("removed"),
        _ => None,
    }
}

impl<'a> View<'a> {
    pub fn render(self, errors: &[String], format: Format) -> Result<String> {
        Ok(match format {
            Format::Text { colour } => self.as_text(colour),
            Format::Json => kcompat_report::json::render::<KernelEntry<'_>>(
                self.kernels,
                json::Body::new(self.diff),
                errors,
            )?,
            Format::Markdown => self.as_markdown(errors),
            Format::Html => html::render(self, errors),
            _ => return Err(format.refusal()),
        })
    }

    fn heading(self) -> String {
        self.kernels
            .iter()
            .map(Kernel::label)
            .collect::<Vec<_>>()
            .join(" -> ")
    }

    fn totals(self) -> String {
        let entries = &self.diff.entries;
        let [added, removed] = ["added", "removed"].map(|word| {
            entries
                .iter()
                .filter(|one| came_or_went(one) == Some(word))
                .count()
        });
        let totals = format!(
            "{} changed, {added} added, {removed} removed",
            entries.len() - added - removed
        );
        match self.diff.unknown.len() {
            0 => totals,
            unknown => format!("{totals}, {unknown} not comparable"),
        }
    }

    fn stories(self) -> Vec<Story<'a>> {
        let Diff {
            entries, causes, ..
        } = self.diff;
        let mut is_told = vec![false; entries.len()];
        let mut stories = Vec::new();
        for (index, cause) in causes.iter().enumerate() {
            let effects = cause.effects.iter().map(|&effect| &entries[effect]);
            let (effects, also): (Vec<_>, Vec<_>) =
                effects.partition(|effect| !effect.has_own_changes && effect.causes[0] == index);
            stories.push(Story {
                title: cause
                    .entry
                    .map_or_else(|| cause.title.clone(), |own| title(&entries[own])),
                sides: Some(&cause.sides),
                changes: cause
                    .entry
                    .map_or(&cause.changes, |own| &entries[own].changes),
                effects,
                also: also.into_iter().map(|entry| entry.name.clone()).collect(),
            });
            if let Some(own) = cause.entry {
                is_told[own] = true;
            }
        }
        let others = entries.iter().zip(is_told).filter(|(entry, is_told)| {
            !is_told && entry.has_own_changes && came_or_went(entry).is_none()
        });
        let mut others: Vec<_> = others.map(|(entry, _)| entry).collect();
        others.sort_by_key(|entry| entry.kind);
        stories.extend(others.into_iter().map(|entry| Story {
            title: title(entry),
            sides: entry.sides.as_ref(),
            changes: &entry.changes,
            effects: Vec::new(),
            also: Vec::new(),
        }));
        stories
    }

    fn rolls(self) -> Vec<Roll> {
        let mut rolls = std::collections::BTreeMap::<_, Vec<_>>::new();
        for entry in &self.diff.entries {
            if let Some(word) = came_or_went(entry) {
                let name = match &entry.definition {
                    Some(definition) => {
                        format!("{} ({})", entry.name, describe::definition(definition))
                    }
                    None => entry.name.clone(),
                };
                let key = (
                    word == "added",
                    entry.kind,
                    entry.definition.is_some(),
                    word,
                );
                rolls.entry(key).or_default().push(name);
            }
        }
        let mut unknown = std::collections::BTreeMap::<_, Vec<_>>::new();
        for one in &self.diff.unknown {
            unknown.entry(&one.why).or_default().push(one.name.clone());
        }
        let rolls = rolls
            .into_iter()
            .map(|((_, kind, name_stays, word), names)| {
                let title = if name_stays {
                    let noun = format!("{} definition", kind.word());
                    format!(
                        "{} {word}, where the name has others",
                        count(names.len(), &noun)
                    )
                } else {
                    format!("{} {word}", count(names.len(), kind.word()))
                };
                Roll { title, names }
            });
        let unknown = unknown.into_iter().map(|(why, names)| Roll {
            title: format!("{} not comparable ({why})", count(names.len(), "name")),
            names: vec![self.some_of(&names)],
        });
        rolls.chain(unknown).collect()
    }

    fn some_of(self, names: &[String]) -> String {
        kcompat_report::words::join_limited(
            names,
            if self.all_changes {
                usize::MAX
            } else {
                MOST_NAMES
            },
            ", ",
        )
    }

    fn words(self, changes: &[Change]) -> Vec<String> {
        if self.all_changes {
            describe::each_change(changes)
        } else {
            describe::outline(changes)
        }
    }

    fn effect(self, entry: &Entry) -> Vec<String> {
        let outer: Vec<_> = entry
            .changes
            .iter()
            .filter(|change| change.depth == 0)
            .cloned()
            .collect();
        let words = match &outer[..] {
            _ if self.all_changes => describe::each_change(&entry.changes),
            [] => vec![format!(
                "inside {}",
                entry.changes[0]
                    .path
                    .split(['.', '['])
                    .next()
                    .unwrap_or_default()
            )],
            outer => describe::summary(outer),
        };
        vec![title(entry), sizes(entry.sides.as_ref()), words.join("; ")]
    }

    fn also(self, story: &Story<'_>) -> Option<String> {
        (!story.also.is_empty()).then(|| format!("It also changed {}", self.some_of(&story.also)))
    }

    fn as_text(self, colour: bool) -> String {
        let mut text = Text::new(colour);
        if self.diff.entries.is_empty() && self.diff.unknown.is_empty() {
            return text.finish();
        }
        text.line(STRONG, &self.heading());
        for story in self.stories() {
            text.gap();
            text.table(
                0,
                &[vec![
                    (STRONG, story.title.clone()),
                    (CAUTION, sizes(story.sides)),
                ]],
            );
            text.table(
                2,
                &self
                    .words(story.changes)
                    .into_iter()
                    .map(|words| vec![(PLAIN, words)])
                    .collect::<Vec<_>>(),
            );
            if !story.effects.is_empty() {
                text.line(FAINT, "  Because of it:");
                let row = |entry: &&Entry| {
                    [PLAIN, CAUTION, PLAIN]
                        .into_iter()
                        .zip(self.effect(entry))
                        .collect()
                };
                text.table(4, &story.effects.iter().map(row).collect::<Vec<_>>());
            }
            text.table(
                2,
                &self
                    .also(&story)
                    .map(|words| vec![(FAINT, words)])
                    .into_iter()
                    .collect::<Vec<_>>(),
            );
        }
        for roll in self.rolls() {
            text.gap();
            text.line(STRONG, &roll.title);
            for name in roll.names {
                text.table(2, &[vec![(PLAIN, name)]]);
            }
        }
        text.gap();
        text.line(STRONG, &self.totals());
        text.finish()
    }

    fn as_markdown(self, errors: &[String]) -> String {
        let mut document = Markdown::default();
        document.heading(2, &self.heading());
        document.paragraph(&self.totals());
        for story in self.stories() {
            document.heading(
                3,
                format!("{} {}", story.title, sizes(story.sides)).trim_end(),
            );
            document.list(self.words(story.changes));
            if !story.effects.is_empty() {
                document.table(
                    &["Because of it", "Size", "Change"],
                    story.effects.iter().map(|entry| self.effect(entry)),
                );
            }
            self.also(&story)
                .iter()
                .for_each(|words| document.paragraph(words));
        }
        for roll in self.rolls() {
            document.heading(3, &roll.title);
            document.paragraph(&roll.names.join(", "));
        }
        document.problems(errors);
        document.finish()
    }
}
