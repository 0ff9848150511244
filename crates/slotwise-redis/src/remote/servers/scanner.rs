//! SCAN on a standalone server, whose cursors are valid for one server process.
//!
//! A new process orders its keys differently, and takes an old cursor without complaint. So all
//! pages come over one connection. A new connection goes on only if INFO shows the same run id.

use std::sync::Arc;

use slotwise_core::{Error, ErrorKind, Result, raw::crc64};
use slotwise_router::raw::remote::{ListCursor, Page};

use crate::remote::{
    failure::{self, understand},
    net::{Info, Link, Node},
};

#[derive(Default)]
pub struct Scanner {
    link: Option<Link>,
    /// The run id that the last connection showed, if there has been one and it showed any.
    run_id: Option<Option<String>>,
    /// Stands for the server's process in cursors.
    process: u8,
}

impl Scanner {
    pub async fn page(
        &mut self,
        node: &Arc<Node>,
        cursor: ListCursor,
        pattern: &[u8],
        count: usize,
    ) -> Result<Page> {
        let mut link = match self.link.take() {
            Some(link) => link,
            None => self.connect(node).await?,
        };
        let scan = ("SCAN", cursor.position, "MATCH", pattern, "COUNT", count);
        let is_valid = cursor.position == 0 || cursor.process == self.process;
        let reply = if is_valid { Some(link.ask_one(scan).await?) } else { None };
        self.link = Some(link);
        let Some(reply) = reply else {
            let message = format!("{node} may have restarted while its keys were being listed");
            return Err(Error::new(ErrorKind::Conflict, message));
        };
        let (position, keys) = understand(failure::accepted(node, reply)?)?;
        let next = (position != 0).then_some(ListCursor { position, process: self.process });
        Ok(Page { keys, next })
    }

    async fn connect(&mut self, node: &Arc<Node>) -> Result<Link> {
        let mut link = Link::spare(node).await?;
        let run_id = Info::ask(&mut link, "server").await?.get("run_id").map(String::from);
        // From the run id, so that a cursor also serves another process of the app.
        let process = run_id.as_ref().map_or(0, |id| crc64(0, id.as_bytes()) as u8);
        match self.run_id.replace(run_id.clone()) {
            Some(earlier) if earlier.is_some() && earlier == run_id => {}
            Some(_) if run_id.is_none() || process == self.process => {
                self.process = self.process.wrapping_add(1);
            }
            _ => self.process = process,
        }
        Ok(link)
    }
}
