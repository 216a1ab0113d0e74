//! One kernel: its identity, its types, its modules and its evidence.
//!
//! Everything but the vmlinux is parsed on first use. A file that then turns out to be unreadable
//! counts as missing evidence, and [`Kernel::problems`] says why.

pub mod boot_index;
pub mod coverage;
pub mod files;
mod foreign_types;
pub mod functions;
pub mod module_names;
mod modules;
pub mod name_filter;
mod options;
mod rules;
mod vmlinux;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context as _, Result, ensure};
use kcompat_btf::{Btf, Kind};
use kcompat_releases::OwnRules;

use self::{
    files::{BtfOrigin, Extent, KernelFiles},
    modules::Modules,
};
use crate::{
    arch,
    content_id::ContentId,
    evidence::{
        Config, EventList, Evidence, FileData, SymbolFormat, Symbols, lines,
        record::{Formats, Record},
        tracefs,
    },
    identity::{Identity, Version},
};

/// Every kernel has this function, and it is linked near the end of the text, in `.sched.text`.
const UNIVERSAL_FUNCTION: &str = "schedule";
/// Every config has these options. The second is near its end, where the tracing options begin.
const UNIVERSAL_OPTIONS: [&str; 2] = ["HZ", "HAVE_FUNCTION_TRACER"];

type Lazy<T> = OnceLock<Result<T>>;

/// A kernel that is ready to be queried.
pub struct Kernel {
    label: String,
    files: Arc<KernelFiles>,
    vmlinux: Arc<Btf>,
    /// The hash of the vmlinux's BTF.
    btf_id: OnceLock<ContentId>,
    modules: Modules,
    evidence: ParsedEvidence,
    /// Each type that a module without BTF may define differently, with that module.
    foreign_types: OnceLock<BTreeMap<String, String>>,
    /// Whether [`Self::visit`] keeps what it opens.
    is_resident: bool,
    /// The problems that were met by visits whose files have been closed.
    past_problems: Mutex<BTreeSet<String>>,
}

#[derive(Default)]
struct ParsedEvidence {
    config: Lazy<Config>,
    kallsyms: Lazy<Symbols>,
    traceable: Lazy<Symbols>,
    events: Lazy<EventList>,
    event_classes: Lazy<EventList>,
    event_formats: Lazy<Formats>,
    bpf_rules: Lazy<OwnRules>,
    /// The aliases that the addresses in kallsyms give, for a kernel without `bpf_rules`.
    aliases: OnceLock<OwnRules>,
}

/// The BTF of vmlinux or of one module, with its owner, since modules' type ids overlap.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    /// `None` for vmlinux.
    pub module: Option<&'a str>,
    pub btf: &'a Btf,
}

impl Kernel {
    pub fn open(mut files: KernelFiles) -> Result<Self> {
        let (vmlinux, btf_id) =
            vmlinux::open(&files.vmlinux, &files.cache).with_context(|| files.source.clone())?;
        // `pt_regs` outranks the file's name. If it is that of an unknown architecture the name is
        // wrong too, so the name counts only where the BTF is too small to have the registers.
        files.identity.arch = arch::detect(&vmlinux).or_else(|| {
            let has_registers = || vmlinux.find(Kind::Struct, "pt_regs").next().is_some();
            files
                .identity
                .arch
                .filter(|_| files.left_out.is_excerpt || !has_registers())
        });
        let label = files.label.clone().or_else(|| files.identity.label());
        let label = label.unwrap_or_else(|| files.name.clone());
        Ok(Self {
            btf_id: btf_id.map_or_else(OnceLock::new, OnceLock::from),
            ..Self::new(label, Arc::new(files), Arc::new(vmlinux))
        })
    }

    fn new(label: String, files: Arc<KernelFiles>, vmlinux: Arc<Btf>) -> Self {
        Self {
            label,
            vmlinux,
            btf_id: OnceLock::new(),
            modules: Modules::new(&files),
            files,
            evidence: ParsedEvidence::default(),
            foreign_types: OnceLock::new(),
            is_resident: true,
            past_problems: Mutex::default(),
        }
    }

    /// Makes each visit close what it opens, which can take megabytes.
    pub(crate) fn into_non_resident(self) -> Self {
        Self {
            is_resident: false,
            ..self
        }
    }

    /// Runs `work` on the kernel. In a run with many kernels, the modules and the evidence that
    /// `work` opens are closed afterwards.
    pub fn visit<T>(&self, work: impl FnOnce(&Self) -> T) -> T {
        if self.is_resident {
            return work(self);
        }
        let (files, vmlinux) = (Arc::clone(&self.files), Arc::clone(&self.vmlinux));
        let copy = Self {
            btf_id: self.btf_id.clone(),
            ..Self::new(self.label.clone(), files, vmlinux)
        };
        let result = work(&copy);
        if let Ok(mut problems) = self.past_problems.lock() {
            problems.extend(copy.current_problems());
        }
        result
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub(crate) fn set_label(&mut self, label: String) {
        self.label = label;
    }

    /// Returns the first 128 bits of the BLAKE3 hash of the vmlinux BTF. For a kernel without BTF,
    /// the hash also covers its release and its config.
    pub fn id(&self) -> ContentId {
        if self.files.btf_origin != BtfOrigin::Missing {
            return *(self.btf_id).get_or_init(|| ContentId::of(self.vmlinux.bytes()));
        }
        let release = self.identity().release.as_deref().unwrap_or_default();
        let config = self.files.evidence.get(&Evidence::Config);
        let config = config.and_then(|data| data.load().ok()).unwrap_or_default();
        ContentId::of(&[self.vmlinux.bytes(), release.as_bytes(), &config].concat())
    }

    pub fn identity(&self) -> &Identity {
        &self.files.identity
    }

    /// Returns the version in the release, or else the one in the config's title.
    pub fn version(&self) -> Option<Version> {
        let of_release = self.identity().release.as_deref().and_then(Version::parse);
        of_release.or_else(|| self.config()?.version().cloned())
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

    /// Whether the kernel may have a module `name` whose BTF is not available.
    pub fn may_hide_module(&self, name: &str) -> bool {
        if self.files.modules.contains_key(name) {
            return self.module(name).is_none();
        }
        self.files.modules_without_btf.contains(name)
            || (self.files.extent != Extent::Package && !self.files.left_out.modules.contains(name))
    }

    pub fn config(&self) -> Option<&Config> {
        self.parsed(Evidence::Config, &self.evidence.config, |data| {
            let config = Config::parse(data.load()?, &self.files.cache)?;
            for option in UNIVERSAL_OPTIONS {
                self.ensure_complete(config.value(option).is_some(), &format!("CONFIG_{option}"))?;
            }
            Ok(config)
        })
    }

    pub fn kallsyms(&self) -> Option<&Symbols> {
        self.parsed(Evidence::Kallsyms, &self.evidence.kallsyms, |data| {
            self.open_symbols(data, SymbolFormat::Kallsyms)
        })
    }

    /// Returns `available_filter_functions`, the functions that ftrace can hook.
    pub fn traceable(&self) -> Option<&Symbols> {
        self.parsed(
            Evidence::AvailableFilterFunctions,
            &self.evidence.traceable,
            |data| self.open_symbols(data, SymbolFormat::Functions),
        )
    }

    /// Returns kallsyms, or else the traceable functions.
    pub fn symbols(&self) -> Option<&Symbols> {
        self.kallsyms().or_else(|| self.traceable())
    }

    /// Returns `available_events`, the events by system.
    pub fn events(&self) -> Option<&EventList> {
        self.parsed(Evidence::AvailableEvents, &self.evidence.events, |data| {
            EventList::parse(data.load_cached(&self.files.cache)?, &self.files.cache)
        })
    }

    /// Returns the events by class.
    pub fn event_classes(&self) -> Option<&EventList> {
        self.parsed(
            Evidence::EventClasses,
            &self.evidence.event_classes,
            |data| EventList::parse(data.load_cached(&self.files.cache)?, &self.files.cache),
        )
    }

    /// Returns the layouts of the events' records. On the host, this reads a file for each event.
    pub fn event_formats(&self) -> Option<&Formats> {
        self.parsed(
            Evidence::EventFormats,
            &self.evidence.event_formats,
            |data| Formats::parse(data.load_cached(&self.files.cache)?, &self.files.cache),
        )
    }

    /// Returns the rules for eBPF programs that were recovered from the kernel's image.
    pub fn bpf_rules(&self) -> Option<&OwnRules> {
        self.parsed(Evidence::BpfRules, &self.evidence.bpf_rules, |data| {
            let bytes = data.load()?;
            let is_valid = |line| OwnRules::parse_line(line).is_some();
            lines::validate(&bytes, "KIND.NAME VALUE", is_valid)?;
            Ok(OwnRules::parse(&String::from_utf8_lossy(&bytes)))
        })
    }

    /// Returns the layout of one event's record. On the host, this reads only that event's file.
    pub fn event_format(&self, system: &str, event: &str) -> Option<Record> {
        let FileData::Tracefs(events) = self.files.evidence.get(&Evidence::EventFormats)? else {
            return self.event_formats()?.get(system, event);
        };
        match tracefs::read_event(events, system, event) {
            Ok(line) => Some(Record::parse(&line?)?.1),
            Err(error) => {
                let _ = self.evidence.event_formats.set(Err(error));
                None
            }
        }
    }

    fn open_symbols(&self, data: &FileData, format: SymbolFormat) -> Result<Symbols> {
        let symbols = Symbols::open(data, format, &self.files.cache)?;
        let is_listed = symbols.named(UNIVERSAL_FUNCTION).next().is_some();
        self.ensure_complete(is_listed, UNIVERSAL_FUNCTION)?;
        Ok(symbols)
    }

    /// Refuses evidence that lacks an `entry` that every kernel has, since anything else that it
    /// lacks would read as absent. An excerpt's BTF and evidence are both partial, and are exempt.
    fn ensure_complete(&self, has_entry: bool, entry: &str) -> Result<()> {
        let is_whole_kernel = || {
            let mut found = self.vmlinux.find(Kind::Function, UNIVERSAL_FUNCTION);
            found.next().is_some()
        };
        ensure!(
            has_entry || !is_whole_kernel(),
            "it lacks {entry}, so it was cut or filtered; give the whole file"
        );
        Ok(())
    }

    fn parsed<'a, T>(
        &self,
        evidence: Evidence,
        lazy: &'a Lazy<T>,
        parse: impl FnOnce(&FileData) -> Result<T>,
    ) -> Option<&'a T> {
        let data = self.files.evidence.get(&evidence)?;
        lazy.get_or_init(|| parse(data)).as_ref().ok()
    }

    /// Parses every module and all evidence, so that [`Self::problems`] is complete.
    pub fn open_all(&self) {
        self.units();
        self.config();
        self.kallsyms();
        self.traceable();
        self.events();
        self.event_classes();
        self.event_formats();
        self.bpf_rules();
    }

    /// Returns an error for each file that has turned out to be unreadable so far.
    pub fn problems(&self) -> Vec<anyhow::Error> {
        let mut problems: Vec<_> = self.current_problems().collect();
        let mut past = self
            .past_problems
            .lock()
            .map(|past| past.clone())
            .unwrap_or_default();
        past.retain(|problem| !problems.contains(problem));
        problems.extend(past);
        problems.into_iter().map(anyhow::Error::msg).collect()
    }

    fn current_problems(&self) -> impl Iterator<Item = String> {
        fn failure<T>(lazy: &Lazy<T>) -> Option<&anyhow::Error> {
            lazy.get()?.as_ref().err()
        }
        let (parsed, source) = (&self.evidence, &self.files.source);
        let evidence = [
            (Evidence::Config, failure(&parsed.config)),
            (Evidence::Kallsyms, failure(&parsed.kallsyms)),
            (
                Evidence::AvailableFilterFunctions,
                failure(&parsed.traceable),
            ),
            (Evidence::AvailableEvents, failure(&parsed.events)),
            (Evidence::EventClasses, failure(&parsed.event_classes)),
            (Evidence::EventFormats, failure(&parsed.event_formats)),
            (Evidence::BpfRules, failure(&parsed.bpf_rules)),
        ];
        let evidence = evidence.into_iter().filter_map(move |(evidence, error)| {
            Some(format!("{source}: {}: {:#}", evidence.file_name(), error?))
        });
        let modules = (self.modules.failures())
            .map(move |(name, error)| format!("{source}: module {name}: {error:#}"));
        evidence.chain(modules)
    }
}
