//! Reads `kcompat.toml`, which `docs/config.md` describes.

mod file;

use std::{
    ffi::OsString,
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use glob::Pattern;
use kcompat_check::{
    Accept, Attach, KernelFilter, LeftOut, Loader, ObjectFilter, Policy, Rule, Setting,
};
use kcompat_kernel::{Spec, text};
use kcompat_report::Code;
use toml::{Spanned, Value};

use self::file::{File, Globals, Names};
use crate::args::{ConfigChoice, Sources};

const NAME: &str = "kcompat.toml";
const VERSION: i64 = 1;

/// A parsed config, with its paths resolved against the file's folder.
#[derive(Default)]
pub struct Config {
    /// `None` if there is no file.
    pub name: Option<String>,
    /// Each path or glob, with its file and line.
    pub objects: Vec<(PathBuf, String)>,
    pub kernels: Vec<OsString>,
    pub lock: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub builtin: bool,
    pub boot: Option<bool>,
    pub loader: Option<Loader>,
    pub depth: Option<usize>,
    pub deny_warnings: bool,
    pub allow_unknown: bool,
    pub policy: Policy,
}

/// Converts a config's text to a [`Config`], with a line number in each error.
struct Reader<'a> {
    name: &'a str,
    text: &'a str,
    folder: &'a Path,
}

impl Config {
    pub fn find(choice: &ConfigChoice) -> Result<Self> {
        let path = match &choice.config {
            Some(path) => path,
            None if !choice.no_config && Path::new(NAME).symlink_metadata().is_ok() => {
                Path::new(NAME)
            }
            None => return Ok(Self::default()),
        };
        let name = path.display().to_string();
        let bytes = fs::read(path).with_context(|| name.clone())?;
        let text = text::decode(&bytes).with_context(|| name.clone())?;
        Reader {
            name: &name,
            text: &text,
            folder: path.parent().unwrap_or(Path::new("")),
        }
        .read()
    }

    /// Returns the kernels of `-k` if there are any, and otherwise the config's.
    pub fn sources(&self, flags: &Sources) -> Sources {
        let kernels = if flags.kernels.is_empty() {
            &self.kernels
        } else {
            &flags.kernels
        };
        Sources {
            kernels: kernels.clone(),
            ..flags.clone()
        }
    }

    /// Returns the objects' paths, with globs expanded.
    pub fn objects(&self) -> Result<Vec<PathBuf>> {
        let mut all = Vec::new();
        for (path, place) in &self.objects {
            let text = path.to_string_lossy();
            if path.exists() || !text.contains(['*', '?', '[']) {
                all.push(path.clone());
                continue;
            }
            let found = glob::glob(&text)
                .with_context(|| place.clone())?
                .collect::<Result<Vec<_>, _>>()?;
            ensure!(
                !found.is_empty(),
                "{place}: no file matches {text}; build the objects first"
            );
            all.extend(found);
        }
        Ok(all)
    }
}

impl Reader<'_> {
    fn place(&self, span: &Range<usize>) -> String {
        let before = &self.text.as_bytes()[..span.start.min(self.text.len())];
        format!(
            "{}: line {}",
            self.name,
            1 + before.iter().filter(|&&byte| byte == b'\n').count()
        )
    }

    fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(self.text).map_err(|error| {
            anyhow!(
                "{}: {}",
                self.place(&error.span().unwrap_or_default()),
                error.message()
            )
        })
    }

    fn read(&self) -> Result<Config> {
        // The version is checked first, since a later version may have unknown keys.
        if let Some(version) = self
            .parse::<file::Versioned>()?
            .version
            .filter(|version| *version.get_ref() != VERSION)
        {
            bail!(
                "{}: this kcompat reads version {VERSION}, and not {}; upgrade kcompat",
                self.place(&version.span()),
                version.get_ref()
            );
        }
        let file: File = self.parse()?;
        let objects = file
            .objects
            .iter()
            .map(|path| (self.folder.join(path.get_ref()), self.place(&path.span())));
        Ok(Config {
            name: Some(self.name.to_owned()),
            objects: objects.collect(),
            kernels: file
                .kernels
                .iter()
                .map(|source| self.source(source))
                .collect(),
            lock: file.lock.as_ref().map(|path| self.folder.join(path)),
            baseline: file.baseline.as_ref().map(|path| self.folder.join(path)),
            builtin: file.builtin,
            boot: file.boot,
            loader: (file.loader.as_ref().map(|name| self.loader(name))).transpose()?,
            depth: file.depth,
            deny_warnings: file.deny_warnings,
            allow_unknown: file.allow_unknown,
            policy: self.policy(&file)?,
        })
    }

    /// Resolves a kernel source against the config's folder, if it is a path.
    fn source(&self, text: &str) -> OsString {
        let labelled = Spec::split_label(text).filter(|_| !self.folder.join(text).exists());
        let (start, source) = labelled.map_or((String::new(), text), |(label, rest)| {
            (format!("{label}="), rest)
        });
        let path = self.folder.join(source);
        let is_path = path.exists()
            || (source.contains(['/', '*', '?', '['])
                && !source.starts_with("~/")
                && !source
                    .split(',')
                    .any(|item| Spec::is_name(item.trim(), self.folder)));
        let mut value = OsString::from(start);
        value.push(if is_path {
            path.as_os_str()
        } else {
            source.as_ref()
        });
        value
    }

    fn policy(&self, file: &File) -> Result<Policy> {
        let mut policy = Policy::default();
        self.globals(&file.globals, None, &mut policy.globals)?;
        for entry in &file.target {
            let (span, keys) = (entry.span(), entry.get_ref());
            policy.targets.push(self.rule(
                &span,
                [&keys.object, &keys.program, &keys.kernels],
                self.attach(&span, &keys.attach)?,
            )?);
        }
        for entry in &file.skip {
            let (span, keys) = (entry.span(), entry.get_ref());
            let filters = [&keys.object, &keys.program, &keys.kernels];
            let reason = self.reason(&keys.reason)?;
            if keys.map.0.is_empty() {
                policy.skips.push(self.rule(&span, filters, reason)?);
                continue;
            }
            ensure!(
                keys.program.0.is_empty(),
                "{}: give programs and maps in separate entries",
                self.place(&span)
            );
            let maps = self.filters(&span, &keys.map, |text| Ok(Pattern::new(text)?))?;
            (policy.left_out_maps).push(self.rule(&span, filters, LeftOut { maps, reason })?);
        }
        for entry in &file.alternatives {
            let (span, keys, none) = (entry.span(), entry.get_ref(), Names::default());
            let choices: Vec<_> = keys
                .programs
                .iter()
                .map(|choice| choice.0.clone())
                .collect();
            ensure!(
                choices.len() > 1 && !choices.iter().any(Vec::is_empty),
                "{}: give at least two programs to choose from",
                self.place(&span)
            );
            policy
                .alternatives
                .push(self.rule(&span, [&keys.object, &none, &none], choices)?);
        }
        for entry in &file.accept {
            let (span, keys) = (entry.span(), entry.get_ref());
            let accept = Accept {
                code: self.code(&keys.code)?,
                subjects: self.filters(&span, &keys.subject, |text| Ok(Pattern::new(text)?))?,
                reason: self.reason(&keys.reason)?,
            };
            policy.accepted.push(self.rule(
                &span,
                [&keys.object, &keys.program, &keys.kernels],
                accept,
            )?);
        }
        Ok(policy)
    }

    /// A table inside `[globals]` applies to the objects that its key matches, and takes precedence.
    fn globals(
        &self,
        table: &Globals,
        object: Option<&str>,
        rules: &mut Vec<Rule<(String, Setting)>>,
    ) -> Result<()> {
        let (tables, values): (Vec<_>, Vec<_>) = table
            .iter()
            .partition(|(_, value)| value.is_table() && object.is_none());
        for (key, value) in values {
            let setting = match value {
                &Value::Integer(number) => Setting::Number(number.into()),
                &Value::Boolean(flag) => Setting::Number(flag.into()),
                Value::String(text) => Setting::Text(text.clone()),
                _ => bail!(
                    "{}: a global takes a number, true, false or a string",
                    self.place(&key.span())
                ),
            };
            let (objects, none) = (
                Names(object.into_iter().map(str::to_owned).collect()),
                Names::default(),
            );
            rules.push(self.rule(
                &key.span(),
                [&objects, &none, &none],
                (key.get_ref().clone(), setting),
            )?);
        }
        for (key, value) in tables {
            let inner = value.as_table().into_iter().flatten();
            let inner =
                inner.map(|(name, value)| (Spanned::new(key.span(), name.clone()), value.clone()));
            self.globals(&inner.collect(), Some(key.get_ref()), rules)?;
        }
        Ok(())
    }

    fn rule<T>(
        &self,
        span: &Range<usize>,
        [objects, programs, kernels]: [&Names; 3],
        value: T,
    ) -> Result<Rule<T>> {
        Ok(Rule {
            place: self.place(span),
            objects: self.filters(span, objects, |text| ObjectFilter::parse(text, self.folder))?,
            programs: self.filters(span, programs, |text| Ok(Pattern::new(text)?))?,
            kernels: self.filters(span, kernels, KernelFilter::parse)?,
            value,
        })
    }

    fn filters<T>(
        &self,
        span: &Range<usize>,
        names: &Names,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Vec<T>> {
        let parse =
            |text: &String| parse(text).with_context(|| format!("{}: {text}", self.place(span)));
        names.0.iter().map(parse).collect()
    }

    fn attach(&self, span: &Range<usize>, attach: &file::Attach) -> Result<Attach> {
        Ok(match attach {
            file::Attach::One(name) => Attach::To(vec![name.clone()]),
            file::Attach::Many(names) if !names.is_empty() => Attach::To(names.clone()),
            file::Attach::Flag(false) => Attach::Never,
            _ => bail!(
                "{}: attach takes a target, a list of them, or false for a program that is only loaded",
                self.place(span)
            ),
        })
    }

    fn loader(&self, name: &Spanned<String>) -> Result<Loader> {
        name.get_ref().parse().map_err(|_| {
            let known: Vec<_> = Loader::ALL.iter().map(|loader| loader.name()).collect();
            anyhow!(
                "{}: there is no loader {}; the loaders are {}",
                self.place(&name.span()),
                name.get_ref(),
                known.join(", ")
            )
        })
    }

    fn reason(&self, reason: &Spanned<String>) -> Result<String> {
        ensure!(
            !reason.get_ref().trim().is_empty(),
            "{}: give the reason",
            self.place(&reason.span())
        );
        Ok(reason.get_ref().clone())
    }

    fn code(&self, name: &Spanned<String>) -> Result<Code> {
        let distance = |code: &&Code| strsim::levenshtein(code.name(), name.get_ref());
        let nearest = Code::ALL
            .iter()
            .min_by_key(distance)
            .context("there are no codes")?;
        ensure!(
            distance(&nearest) == 0,
            "{}: there is no finding {}; did you mean {}?",
            self.place(&name.span()),
            name.get_ref(),
            nearest.name()
        );
        Ok(*nearest)
    }
}
