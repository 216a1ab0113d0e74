//! A set of module names that fixtures share.
//!
//! A fixture lists thousands of modules, and the builds of one series list the same.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

type Names = BTreeSet<String>;

/// The sets that were read, and are still in use.
static READ: Mutex<Vec<Weak<Names>>> = Mutex::new(Vec::new());

/// A set of names, which is copied when it is changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModuleNames(Arc<Names>);

impl Deref for ModuleNames {
    type Target = Names;

    fn deref(&self) -> &Names {
        &self.0
    }
}

impl DerefMut for ModuleNames {
    fn deref_mut(&mut self) -> &mut Names {
        Arc::make_mut(&mut self.0)
    }
}

impl Serialize for ModuleNames {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (*self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ModuleNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        let names = Vec::<Name<'_>>::deserialize(deserializer)?;
        let read = || READ.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier: Vec<_> = read().iter().filter_map(Weak::upgrade).collect();
        let is_same = |set: &Arc<Names>| {
            set.len() == names.len() && set.iter().zip(&names).all(|(own, name)| *own == name.0)
        };
        Ok(Self(earlier.into_iter().find(is_same).unwrap_or_else(
            || {
                let set = Arc::new(names.into_iter().map(|name| name.0.into_owned()).collect());
                let mut read = read();
                read.retain(|set| set.strong_count() > 0);
                read.push(Arc::downgrade(&set));
                set
            },
        )))
    }
}
