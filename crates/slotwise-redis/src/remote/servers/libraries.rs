//! Function libraries, which every master has for itself.

use std::collections::BTreeMap;

use redis::{ToRedisArgs, Value};
use slotwise_core::Result;

use super::Servers;
use crate::{
    rdb::libraries,
    remote::{failure, net::Link},
};

impl Servers {
    /// The code of each library that any master has, by its name. Nothing if the user may not ask.
    pub async fn libraries(&self) -> Result<Option<BTreeMap<Vec<u8>, Vec<u8>>>> {
        let mut all = BTreeMap::new();
        for (_, master) in self.map.masters() {
            match self
                .persist(|| async {
                    Link::spare(&master).await?.ask_one(("FUNCTION", "DUMP")).await
                })
                .await?
            {
                Value::BulkString(dump) => all.extend(
                    libraries::of_payload(&dump)?
                        .into_iter()
                        .map(|code| (libraries::name_of(&code).into(), code)),
                ),
                reply if failure::says(&reply, "unknown command") => {}
                _ => return Ok(None),
            }
        }
        Ok(Some(all))
    }

    /// Gives every master this library, in place of any of that name.
    pub async fn load_library(&self, code: &[u8]) -> Result<()> {
        self.tell_masters(("FUNCTION", "LOAD", "REPLACE", code)).await
    }

    pub(crate) async fn tell_masters(&self, words: impl ToRedisArgs + Copy) -> Result<()> {
        self.persist(|| async {
            for (_, master) in self.map.masters() {
                let reply = Link::spare(&master).await?.ask_one(words).await?;
                if !failure::says(&reply, "Library not found") {
                    failure::accepted(&master, reply)?;
                }
            }
            Ok(())
        })
        .await
    }
}
