//! One kernel: its identity, types, modules, symbols and config, and how much of each is known.
//!
//! Everything but the vmlinux is opened on first use. What then turns out to be unreadable counts
//! as missing evidence, and [`Kernel::problems`] says why.

pub mod arch;
mod config;
mod coverage;
mod function;
mod import;
pub mod lookup;
mod options;
pub mod record;
mod set;
mod source;
pub mod provider {
    pub use crate::source::{from_bytes, read};
}
pub mod archive {
    pub use crate::source::decompress;
}
mod symbols;
pub mod text;
pub mod tracepoint;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context as _, Result};
use kcompat_btf::Btf;
use rayon::prelude::*;

use self::record::{Formats, Record};
pub use self::tracepoint::EventList;
pub use self::{
    config::Config,
    coverage::Coverage,
    function::{Attachability, FunctionStatus},
    import::{ImportFilter, excerpt, to_fixture},
    set::KernelSet,
    symbols::Symbols,
};
pub use crate::source::{
    Arch, BtfOrigin, Cache, Evidence, Extent, FileData, Identity, KernelFiles, NameFilter, Overlay,
    Spec, Symbol, SymbolFormat, Version, VersionRange, fixture, label_matches,
};

type Lazy<T> = OnceLock<Result<T>>;

/// A kernel, ready for questions.
pub struct Kernel {
    label: String,
    files: Arc<KernelFiles>,
    /// Whether it keeps no tables between visits.
    is_frugal: bool,
    /// What those visits could not read.
    past_problems: Mutex<BTreeSet<String>>,
    vmlinux: Arc<Btf>,
    modules: BTreeMap<String, Lazy<Btf>>,
    config: Lazy<Config>,
    kallsyms: Lazy<Symbols>,
    traceable: Lazy<Symbols>,
    events: Lazy<EventList>,
    event_classes: Lazy<EventList>,
    event_formats: Lazy<Formats>,
    /// Each type that a module without BTF may define differently, with that module.
    replaced_types: OnceLock<BTreeMap<String, String>>,
}

/// The types of a vmlinux or of one module. They travel with their owner, as modules' ids overlap.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    /// `None` for vmlinux.
    pub module: Option<&'a str>,
    pub btf: &'a Btf,
}

impl Kernel {
    pub fn open(mut files: KernelFiles) -> Result<Self> {
        let vmlinux =
            Btf::open_in_parallel(files.vmlinux.clone()).with_context(|| files.source.clone())?;
        // The types outrank a file's name. If they are of a machine that we do not know, the name
        // is no guide either, unless the BTF is too small to have registers at all.
        let has_registers = || {
            vmlinux
                .find(kcompat_btf::Kind::Struct, "pt_regs")
                .next()
                .is_some()
        };
        files.identity.arch = arch::detect(&vmlinux).or_else(|| {
            files
                .identity
                .arch
                .filter(|_| files.left_out.is_excerpt || !has_registers())
        });
        let label = files.label.clone().or_else(|| files.identity.label());
        Ok(Self::new(
            label.unwrap_or_else(|| files.name.clone()),
            Arc::new(files),
            vmlinux,
        ))
    }

    fn new(label: String, files: Arc<KernelFiles>, vmlinux: Btf) -> Self {
        Self {
            label,
            vmlinux: Arc::new(vmlinux),
            modules: files
                .modules
                .keys()
                .map(|name| (name.clone(), Lazy::new()))
                .collect(),
            files,
            is_frugal: false,
            past_problems: Mutex::default(),
            config: Lazy::new(),
            kallsyms: Lazy::new(),
            traceable: Lazy::new(),
            events: Lazy::new(),
            event_classes: Lazy::new(),
            event_formats: Lazy::new(),
            replaced_types: OnceLock::new(),
        }
    }

    /// The same kernel, with nothing opened.
    fn fresh(&self) -> Self {
        Self::new(
            self.label.clone(),
            Arc::clone(&self.files),
            self.vmlinux.without_indexes(),
        )
    }

    /// Gives up its tables, which take megabytes, as one of a great many kernels must.
    fn into_frugal(self) -> Self {
        Self {
            is_frugal: true,
            past_problems: Mutex::new(self.own_problems().collect()),
            ..self.fresh()
        }
    }

    /// Does `work` on it. A frugal kernel lends a copy, whose tables go when the work is done.
    pub fn visit<T>(&self, work: impl FnOnce(&Self) -> T) -> T {
        if !self.is_frugal {
            return work(self);
        }
        let copy = self.fresh();
        let result = work(&copy);
        if let Ok(mut known) = self.past_problems.lock() {
            known.extend(copy.own_problems());
        }
        result
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// A hash of the vmlinux's BTF: the first 128 bits of its BLAKE3. A kernel without BTF is told
    /// from others by its release and its config.
    pub fn id(&self) -> String {
        let mut hash = blake3::Hasher::new();
        hash.update(self.vmlinux.bytes());
        if self.files.btf_origin == BtfOrigin::Missing {
            let config = self.files.evidence.get(&Evidence::Config);
            hash.update(self.identity().release.as_deref().unwrap_or("").as_bytes());
            if let Some(Ok(config)) = config.map(FileData::load) {
                hash.update(&config);
            }
        }
        hash.finalize().to_hex()[..32].to_owned()
    }

    pub fn identity(&self) -> &Identity {
        &self.files.identity
    }

    /// Its place among versions, from the release or else from the config.
    pub fn version(&self) -> Option<Version> {
        let released = self.identity().release.as_deref().and_then(Version::parse);
        released.or_else(|| self.config()?.version().cloned())
    }

    pub fn files(&self) -> &KernelFiles {
        &self.files
    }

    pub fn vmlinux(&self) -> Unit<'_> {
        Unit {
            module: None,
            btf: &self.vmlinux,
        }
    }

    /// The module `name`, if its BTF is at hand and readable.
    pub fn module(&self, name: &str) -> Option<Unit<'_>> {
        let (name, opened) = self.modules.get_key_value(name)?;
        let btf = opened.get_or_init(|| self.open_module(&self.files.modules[name]));
        Some(Unit {
            module: Some(name),
            btf: btf.as_ref().ok()?,
        })
    }

    /// The vmlinux, then every readable module.
    pub fn units(&self) -> Vec<Unit<'_>> {
        let modules = self
            .modules
            .par_iter()
            .filter_map(|(name, _)| self.module(name));
        rayon::iter::once(self.vmlinux()).chain(modules).collect()
    }

    /// Whether the kernel may have a module `name` whose types we cannot see.
    pub fn may_hide_module(&self, name: &str) -> bool {
        if self.modules.contains_key(name) {
            return self.module(name).is_none();
        }
        self.files.modules_without_btf.contains(name)
            || (self.files.extent != Extent::Package && !self.files.left_out.modules.contains(name))
    }

    pub fn config(&self) -> Option<&Config> {
        self.evidence(Evidence::Config, &self.config, |data| {
            Config::parse(data.load()?)
        })
    }

    pub fn kallsyms(&self) -> Option<&Symbols> {
        self.evidence(Evidence::Kallsyms, &self.kallsyms, |data| {
            Symbols::open(data, SymbolFormat::Kallsyms)
        })
    }

    /// The fullest list of its symbols that is at hand.
    pub fn symbols(&self) -> Option<&Symbols> {
        self.kallsyms().or_else(|| self.traceable())
    }

    /// The functions that ftrace can hook.
    pub fn traceable(&self) -> Option<&Symbols> {
        self.evidence(
            Evidence::AvailableFilterFunctions,
            &self.traceable,
            |data| Symbols::open(data, SymbolFormat::Functions),
        )
    }

    /// The events that can be enabled, by system.
    pub fn events(&self) -> Option<&EventList> {
        self.evidence(Evidence::AvailableEvents, &self.events, |data| {
            EventList::parse(data.load()?)
        })
    }

    /// The same events, by class.
    pub fn event_classes(&self) -> Option<&EventList> {
        self.evidence(Evidence::EventClasses, &self.event_classes, |data| {
            EventList::parse(data.load()?)
        })
    }

    /// The layouts of the events' records. On the host, this reads a file for each event.
    pub fn event_formats(&self) -> Option<&Formats> {
        self.evidence(Evidence::EventFormats, &self.event_formats, |data| {
            Formats::parse(data.load()?)
        })
    }

    /// The layout of one event's record, if its format is at hand.
    pub fn event_format(&self, system: &str, event: &str) -> Option<Record> {
        let data = self.files.evidence.get(&Evidence::EventFormats)?;
        if !matches!(data, FileData::Tracefs(_)) {
            return self.event_formats()?.get(system, event);
        }
        match data.live_format(system, event) {
            Ok(line) => Some(Record::parse(&line?)?.1),
            Err(error) => {
                let _ = self.event_formats.set(Err(error));
                None
            }
        }
    }

    /// Opens all that is opened on first use, so that [`Self::problems`] is complete.
    pub fn open_all(&self) {
        let _ = (
            self.units(),
            self.config(),
            self.kallsyms(),
            self.traceable(),
            self.events(),
            self.event_classes(),
            self.event_formats(),
        );
    }

    /// What has turned out to be unreadable so far.
    pub fn problems(&self) -> Vec<anyhow::Error> {
        let mut all: Vec<_> = self.own_problems().collect();
        let past = self
            .past_problems
            .lock()
            .map(|past| past.clone())
            .unwrap_or_default();
        let past: Vec<_> = past
            .into_iter()
            .filter(|problem| !all.contains(problem))
            .collect();
        all.extend(past);
        all.into_iter().map(anyhow::Error::msg).collect()
    }

    fn own_problems(&self) -> impl Iterator<Item = String> {
        fn failure<T>(lazy: &Lazy<T>) -> Option<&anyhow::Error> {
            lazy.get()?.as_ref().err()
        }
        let modules = self
            .modules
            .iter()
            .map(|(name, opened)| (format!("module {name}"), failure(opened)));
        let evidence = [
            (Evidence::Config, failure(&self.config)),
            (Evidence::Kallsyms, failure(&self.kallsyms)),
            (Evidence::AvailableFilterFunctions, failure(&self.traceable)),
            (Evidence::AvailableEvents, failure(&self.events)),
            (Evidence::EventClasses, failure(&self.event_classes)),
            (Evidence::EventFormats, failure(&self.event_formats)),
        ];
        (evidence
            .into_iter()
            .map(|(evidence, error)| (evidence.file_name().to_owned(), error)))
        .chain(modules)
        .filter_map(|(what, error)| Some(format!("{}: {what}: {:#}", self.files.source, error?)))
    }

    fn open_module(&self, data: &FileData) -> Result<Btf> {
        Btf::open_module(data.load()?, &self.vmlinux)
    }

    fn evidence<'a, T>(
        &self,
        evidence: Evidence,
        lazy: &'a Lazy<T>,
        parse: fn(&FileData) -> Result<T>,
    ) -> Option<&'a T> {
        let data = self.files.evidence.get(&evidence)?;
        lazy.get_or_init(|| parse(data)).as_ref().ok()
    }
}
