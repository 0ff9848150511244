//! Where the servers are, and how to talk to them.

mod seeds;

use std::{fmt, time::Duration};

use slotwise_core::{Bounds, Error, ErrorKind, Result};
use slotwise_router::raw::remote::Features;

use super::{
    names::Names,
    net::{TlsOptions, TrackingRules},
};

/// Shorter times would keep a server busy with heartbeats and renewals.
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

/// How to reach a real Valkey or Redis: a cluster, or a standalone server.
///
/// ```
/// # use std::time::Duration;
/// # use slotwise_redis::remote::Options;
/// let options = Options::new("rediss://app:secret@cache-1.internal:6379")
///     .seed("rediss://cache-2.internal:6379")
///     .timeout(Duration::from_millis(500));
/// assert!(!format!("{options:?}").contains("secret"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    urls: Vec<String>,
    user: Option<String>,
    password: Option<String>,
    tls: TlsOptions,
    namespace: Vec<u8>,
    pub(super) timeout: Duration,
    pub(super) retry_for: Duration,
    near: Option<Bounds>,
    max_staleness: Duration,
    max_age: Option<Duration>,
    serve_in_outage: Option<Duration>,
    lease_time: Duration,
    // Unless the app sets them, these three depend on how it connects.
    leases: Option<bool>,
    breaker: Option<bool>,
    replaces_old_values: Option<bool>,
    pub(super) indexes_tags: bool,
}

impl Options {
    /// Starts from a URL: `redis://[[user]:password@]host[:port]`, or `rediss://` for TLS.
    /// `valkey://` and `valkeys://` mean the same.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            urls: vec![url.into()],
            user: None,
            password: None,
            tls: TlsOptions::default(),
            namespace: Vec::new(),
            timeout: Duration::from_secs(5),
            retry_for: Duration::from_secs(10),
            near: None,
            max_staleness: Duration::from_secs(2),
            max_age: None,
            serve_in_outage: None,
            lease_time: Duration::from_secs(4),
            leases: None,
            breaker: None,
            replaces_old_values: None,
            indexes_tags: false,
        }
    }

    /// Adds another node of the same cluster, to ask when the earlier ones do not answer.
    /// Without a login of its own, it uses that of the first URL.
    pub fn seed(mut self, url: impl Into<String>) -> Self {
        self.urls.push(url.into());
        self
    }

    /// Logs in as this ACL user, whatever the URLs say.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Logs in with this password, whatever the URLs say. It needs no escaping.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    /// Trusts the certificate authorities in this PEM text instead of the system's.
    pub fn certificate_authority(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.authority = Some(pem.into());
        self
    }

    /// Presents this PEM certificate chain and private key to servers that ask for one.
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.tls.chain_and_key = Some((chain.into(), key.into()));
        self
    }

    /// Expects this name in every node's certificate, instead of the address that the node is
    /// reached at. Use it when nodes announce IP addresses and hold a certificate for a name.
    pub fn tls_name(mut self, name: impl Into<String>) -> Self {
        self.tls.name = Some(name.into());
        self
    }

    /// Puts `prefix`, such as `"shop:"`, in front of every key, so that the servers can be shared.
    ///
    /// The keys of a hash tag stay together. Other keys land in other slots on the server, so a
    /// transaction on several keys then needs a tag. The prefix cannot hold a brace.
    pub fn namespace(self, prefix: impl Into<Vec<u8>>) -> Self {
        Self { namespace: prefix.into(), ..self }
    }

    /// How long to wait for a connection, or for a server that has gone silent. 5 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long a call goes on trying after its first failure, as it must through a failover.
    /// 10 s by default. A write that may have run is never tried again. With the
    /// [`breaker`](Self::breaker), a call waits only for a slot that is moving.
    pub fn retry_for(self, retry_for: Duration) -> Self {
        Self { retry_for, ..self }
    }

    /// Keeps up to this many decoded values and absences in this process. The server says when one
    /// changes, with `CLIENT TRACKING`. The remote shards of one cluster share the first one's bound.
    #[doc(alias("client_side_cache", "l1"))]
    pub fn near_cache(mut self, entries: usize) -> Self {
        self.near.get_or_insert_default().entries = Some(entries);
        self
    }

    /// Bounds the [`near_cache`](Self::near_cache) by bytes. A value weighs what its encoding does.
    pub fn near_cache_bytes(mut self, bytes: usize) -> Self {
        self.near.get_or_insert_default().bytes = Some(bytes);
        self
    }

    /// How long near copies are served after the server was last heard. This bounds how stale a read
    /// can be when the network goes silent. 2 s by default, and at least 100 ms.
    pub fn max_staleness(self, max_staleness: Duration) -> Self {
        Self { max_staleness, ..self }
    }

    /// Accepts a server without `CLIENT TRACKING`. Near copies from such a server are served for this
    /// long, whatever other processes write.
    pub fn max_age_without_tracking(self, max_age: Duration) -> Self {
        Self { max_age: Some(max_age), ..self }
    }

    /// When a read cannot reach its server, serves the near copy instead, until this long after the
    /// server was last heard. A copy that is known to be outdated, or is past its deadline, is not served.
    #[doc(alias = "fail_safe")]
    pub fn serve_in_outage(self, time: Duration) -> Self {
        Self { serve_in_outage: Some(time), ..self }
    }

    /// Whether all processes that miss a key share one load, which a change by any of them voids.
    ///
    /// On by default for [`connect`](super::connect), and off for `RemoteShard::connect`.
    pub fn leases(self, are_on: bool) -> Self {
        Self { leases: Some(are_on), ..self }
    }

    /// How long the lease of a process that has died keeps others from loading. A process that lives
    /// renews its leases. 4 s by default, and at least 100 ms.
    pub fn lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }

    /// Whether calls fail at once while their server is down, and loaders then run without it.
    ///
    /// On by default for [`connect`](super::connect), and off for `RemoteShard::connect`.
    #[doc(alias = "circuit_breaker")]
    pub fn breaker(self, is_on: bool) -> Self {
        Self { breaker: Some(is_on), ..self }
    }

    /// Whether a value that the codec cannot read is a miss for loaders, and can be removed.
    ///
    /// On by default for [`connect`](super::connect), and off for `RemoteShard::connect`.
    pub fn replace_old_values(self, is_on: bool) -> Self {
        Self { replaces_old_values: Some(is_on), ..self }
    }

    /// Whether to keep an index of each hash tag's keys on a standalone server, so that tag calls do
    /// not scan it. Tag calls then miss keys that were written without this option. Off by default.
    pub fn index_tags(self, indexes_tags: bool) -> Self {
        Self { indexes_tags, ..self }
    }

    pub(super) fn for_a_service(mut self) -> Self {
        for flag in [&mut self.leases, &mut self.breaker, &mut self.replaces_old_values] {
            flag.get_or_insert(true);
        }
        self
    }

    pub(crate) fn names(&self) -> Result<Names> {
        Names::new(&self.namespace)
    }

    pub(super) fn has_breaker(&self) -> bool {
        self.breaker == Some(true)
    }

    pub(super) fn tracking(&self) -> Option<TrackingRules> {
        self.near
            .map(|_| TrackingRules { max_staleness: self.max_staleness, max_age: self.max_age })
    }

    pub(super) fn features(&self) -> Result<Features> {
        if self.max_staleness.min(self.lease_time) < SHORTEST_PERIOD {
            return Err(invalid("max_staleness and lease_time must be at least 100 ms"));
        }
        if self.near.is_none() && self.serve_in_outage.or(self.max_age).is_some() {
            return Err(invalid("serve_in_outage and max_age_without_tracking need a near_cache"));
        }
        Ok(Features {
            near: self.near,
            serve_in_outage: self.serve_in_outage,
            lease_time: (self.leases == Some(true)).then_some(self.lease_time),
            has_breaker: self.has_breaker(),
            replaces_old_values: self.replaces_old_values == Some(true),
            indexes_tags: self.indexes_tags,
        })
    }
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

impl From<&str> for Options {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<&String> for Options {
    fn from(url: &String) -> Self {
        Self::new(url)
    }
}

impl From<String> for Options {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = |url: &String| seeds::parse(url).map(|seed| seed.addr().to_string()).ok();
        f.debug_struct("Options")
            .field("seeds", &self.urls.iter().filter_map(address).collect::<Vec<_>>())
            .field("timeout", &self.timeout)
            .field("retry_for", &self.retry_for)
            .finish_non_exhaustive()
    }
}
