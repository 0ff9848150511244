//! Where a follower writes: to servers, or to a cache or a cluster in this process.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotwise_core::raw::{payload, quoted};
use slotwise_core::{Error, ErrorKind, Result, Slot};
use slotwise_router::raw::Mode;

use crate::Rdb;
use crate::backend::{Access, Nodes};
use crate::db::{Refusal, Writer};
use crate::remote::Update;
use crate::remote::raw::{ListCursor, Servers, block_on};

pub trait Target: Send {
    /// Writes each of `groups` at once, and then `loose`.
    fn update(&self, groups: &[Vec<Update>], loose: &[Update]) -> Result<()>;
    fn list(&self, visit: &mut dyn FnMut(Vec<u8>)) -> Result<()>;
    /// Names whatever holds the keys. After a change, writes that it confirmed may be gone.
    fn processes(&self) -> Result<BTreeSet<String>>;
    fn set_library(&self, name: &[u8], code: Option<&[u8]>) -> Result<()>;
}

impl Target for Arc<Servers> {
    fn update(&self, groups: &[Vec<Update>], loose: &[Update]) -> Result<()> {
        block_on(Servers::update(self, groups, loose))
    }

    fn list(&self, visit: &mut dyn FnMut(Vec<u8>)) -> Result<()> {
        let mut next = Some(ListCursor::START);
        while let Some(cursor) = next {
            let page = block_on(Servers::list(self, cursor, &|_| true, b"*"))?;
            page.keys.into_iter().for_each(&mut *visit);
            next = page.next;
        }
        Ok(())
    }

    fn processes(&self) -> Result<BTreeSet<String>> {
        block_on(Servers::processes(self))
    }

    fn set_library(&self, name: &[u8], code: Option<&[u8]>) -> Result<()> {
        let outcome = code.map_or_else(
            || block_on(self.tell_masters(("FUNCTION", "DELETE", name))),
            |code| block_on(self.load_library(code)),
        );
        outcome.map_err(|error| {
            Error::new(
                error.kind(),
                format!("cannot copy the function library {}: {error}", quoted(name)),
            )
        })
    }
}

impl Target for Nodes {
    fn update(&self, groups: &[Vec<Update>], loose: &[Update]) -> Result<()> {
        let nodes = self();
        for group in groups.iter().map(Vec::as_slice).chain(loose.chunks(1)) {
            let keys = Vec::from_iter(group.iter().map(|update| &update.key[..]));
            let (access, mut outcome) = (
                Access { slot: Slot::of(keys[0]), keys: &keys, mode: Mode::new(true, false) },
                Ok(()),
            );
            let mut write =
                |db: &mut Writer| outcome = group.iter().try_for_each(|update| store(db, update));
            if !nodes.iter().any(|node| node.write(&access, &mut write).is_ok()) {
                return Err(Error::new(
                    ErrorKind::Unreachable,
                    format!("no node serves slot {}", access.slot),
                ));
            }
            outcome?;
        }
        Ok(())
    }

    fn list(&self, visit: &mut dyn FnMut(Vec<u8>)) -> Result<()> {
        for node in self() {
            let page = |cursor| node.scan(cursor, 4096, None, &|_| true);
            std::iter::successors(Some(page(0)), |&(next, _)| (next != 0).then(|| page(next)))
                .flat_map(|(_, keys)| keys)
                .for_each(&mut *visit);
        }
        Ok(())
    }

    fn processes(&self) -> Result<BTreeSet<String>> {
        Ok(self()
            .iter()
            .filter_map(|node| node.member().map(|it| format!("{} {}", it.id(), it.role())))
            .collect())
    }

    /// A cache runs no functions.
    fn set_library(&self, _: &[u8], _: Option<&[u8]>) -> Result<()> {
        Ok(())
    }
}

fn store(db: &mut Writer, Update { key, held }: &Update) -> Result<()> {
    let Some((dump, deadline)) = held else {
        db.remove(key);
        return Ok(());
    };
    let stored = db.insert_copy(key, payload::read(&Rdb, dump)?, deadline.map(|date| date as i64));
    stored.map_err(|Refusal(cause)| {
        Error::new(ErrorKind::Refused, format!("cannot write {}: {cause}", quoted(key)))
    })
}
