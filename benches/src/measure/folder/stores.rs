//! The stores that keep their writes in a folder, each at a level of safety.

use std::path::Path;

use slotwise::{Cache, Durability, FolderOptions, RawBytes};

use crate::Result;

pub type Bytes = Cache<Vec<u8>, RawBytes>;

pub trait Store: Sync {
    fn put(&self, key: &str, value: &[u8]);

    fn fill(&self, keys: &[String], value: &[u8]) {
        keys.iter().for_each(|key| self.put(key, value));
    }
}

/// A cache with room for these keys, and with a folder if one is given.
pub fn cache(keys: usize, folder: Option<(&Path, Durability)>) -> Result<Bytes> {
    let builder = Cache::builder().codec(RawBytes).max_entries(2 * keys);
    let Some((path, level)) = folder else { return Ok(builder.build()) };
    Ok(builder.open_with(path, FolderOptions::new().durability(level))?)
}

impl Store for Bytes {
    fn put(&self, key: &str, value: &[u8]) {
        self.insert(key, value.to_vec()).unwrap();
    }

    fn fill(&self, keys: &[String], value: &[u8]) {
        self.insert_many(keys.iter().map(|key| (key, value.to_vec()))).unwrap();
    }
}

/// By default each write goes to the system, and so survives a kill.
pub struct Fjall {
    database: fjall::Database,
    keyspace: fjall::Keyspace,
    waits: bool,
}

impl Fjall {
    pub fn open(path: &Path, waits: bool) -> Result<Self> {
        let database = fjall::Database::builder(path).open()?;
        let keyspace = database.keyspace("entries", fjall::KeyspaceCreateOptions::default)?;
        Ok(Self { database, keyspace, waits })
    }
}

impl Store for Fjall {
    fn put(&self, key: &str, value: &[u8]) {
        self.keyspace.insert(key, value).unwrap();
        if self.waits {
            self.database.persist(fjall::PersistMode::SyncData).unwrap();
        }
    }

    fn fill(&self, keys: &[String], value: &[u8]) {
        keys.iter().for_each(|key| self.keyspace.insert(key, value).unwrap());
    }
}

/// It has no level that survives a kill without a flush, so it is given one that does not survive.
pub struct Redb {
    database: redb::Database,
    waits: bool,
}

impl Redb {
    const TABLE: redb::TableDefinition<'_, &'static str, &'static [u8]> =
        redb::TableDefinition::new("entries");

    pub fn open(path: &Path, waits: bool) -> Result<Self> {
        Ok(Self { database: redb::Database::create(path)?, waits })
    }

    fn write<'k>(&self, keys: impl IntoIterator<Item = &'k str>, value: &[u8], waits: bool) {
        let mut transaction = self.database.begin_write().unwrap();
        if !waits {
            transaction.set_durability(redb::Durability::None).unwrap();
        }
        let mut table = transaction.open_table(Self::TABLE).unwrap();
        keys.into_iter().for_each(|key| _ = table.insert(key, value).unwrap());
        drop(table);
        transaction.commit().unwrap();
    }
}

impl Store for Redb {
    fn put(&self, key: &str, value: &[u8]) {
        self.write([key], value, self.waits);
    }

    fn fill(&self, keys: &[String], value: &[u8]) {
        self.write(keys.iter().map(String::as_str), value, true);
    }
}
