//! Function libraries. They belong to a shard, so its replicas have them when they take over.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Flags;
use crate::db::{Result, refusal};

pub struct Library {
    pub name: String,
    pub code: Vec<u8>,
    pub functions: Vec<Function>,
}

pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: Flags,
}

/// The catalog of each shard, by its number. A catalog is replaced whole.
pub type Libraries = Mutex<BTreeMap<u64, Arc<Catalog>>>;

/// The libraries of one shard.
#[derive(Clone, Default)]
pub struct Catalog {
    by_name: BTreeMap<String, Arc<Library>>,
    /// By the function's name in lower case: its library, and its place there.
    functions: BTreeMap<Vec<u8>, (Arc<Library>, usize)>,
}

impl Catalog {
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Arc<Library>> + Clone {
        self.by_name.values()
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn find(&self, function: &[u8]) -> Option<(Arc<Library>, usize)> {
        self.functions.get(&function.to_ascii_lowercase()).cloned()
    }

    /// After an error, the catalog must be thrown away.
    pub fn add(&mut self, library: Arc<Library>, replaces: bool) -> Result {
        if self.remove(&library.name) && !replaces {
            return Err(refusal!("Library '{}' already exists", library.name));
        }
        for (at, Function { name, .. }) in library.functions.iter().enumerate() {
            if self
                .functions
                .insert(name.to_ascii_lowercase().into(), (library.clone(), at))
                .is_some()
            {
                return Err(refusal!("Function {name} already exists"));
            }
        }
        self.by_name.insert(library.name.clone(), library);
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> bool {
        let Some(library) = self.by_name.remove(name) else { return false };
        library
            .functions
            .iter()
            .for_each(|it| _ = self.functions.remove(it.name.to_ascii_lowercase().as_bytes()));
        true
    }
}
