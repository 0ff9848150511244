//! Makes calls fail at once while a server is down.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::RwLock;
use slotwise_core::{Error, Result};

use super::{
    Address, Connection,
    runtime::{self, Task},
};
use crate::remote::failure::{self, Reason};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// While it is open, it has the error that calls get, and the task that will close it.
#[derive(Default)]
pub struct Breaker(RwLock<Option<(Error, Task)>>);

impl Breaker {
    pub fn check(&self) -> Result<()> {
        self.0.read().as_ref().map_or(Ok(()), |(error, _)| Err(error.clone()))
    }

    /// Opens it, unless it is open, and gives its error.
    pub fn open(self: &Arc<Self>, address: &Arc<Address>, cause: &Error) -> Error {
        let opened = || {
            let message = format!("{cause}. Calls fail at once until it answers again");
            let probe = runtime::spawn(probe(Arc::downgrade(self), address.clone()));
            (Reason::BreakerOpen.error(message), probe)
        };
        self.0.write().get_or_insert_with(opened).0.clone()
    }
}

/// No call pays for finding out whether the server is back.
async fn probe(breaker: Weak<Breaker>, address: Arc<Address>) {
    let ping = || async {
        let connection = Connection::open(&address, None, || ()).await?;
        failure::accepted(&address, connection.ask_one("PING").await?)
    };
    let mut pause = FIRST_PAUSE;
    loop {
        runtime::sleep(pause).await;
        // Any other failure, such as a changed password, is for the calls to report.
        if !ping().await.is_err_and(|error| failure::may_pass(&error)) {
            break;
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    if let Some(breaker) = breaker.upgrade() {
        breaker.0.write().take();
    }
}
