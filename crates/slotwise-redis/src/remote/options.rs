//! Where the servers are, and how to talk to them.

use std::{fmt, time::Duration};

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo};
use slotwise_core::{Error, ErrorKind, Result};

use super::{
    node::Address,
    tls::{Tls, TlsOptions},
};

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
    pub(super) namespace: Vec<u8>,
    pub(super) timeout: Duration,
    pub(super) retry_for: Duration,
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
    /// 10 s by default. A write that may have run is never tried again.
    pub fn retry_for(self, retry_for: Duration) -> Self {
        Self { retry_for, ..self }
    }

    /// Whether the first URL chooses a database, even if that is 0.
    pub(super) fn names_database(&self) -> bool {
        let url = redis::parse_redis_url(self.urls[0].trim());
        url.is_some_and(|url| !url.path().trim_matches('/').is_empty())
    }

    /// The seeds, each with its login and certificates.
    pub(super) fn seeds(&self) -> Result<Vec<Address>> {
        if self.timeout.is_zero() {
            return Err(invalid("the timeout must be more than zero"));
        }
        let parsed = self.urls.iter().map(|url| parse(url)).collect::<Result<Vec<_>>>()?;
        let first = &parsed[0];
        if parsed.iter().any(|seed| uses_tls(seed) != uses_tls(first)) {
            return Err(invalid("the seeds mix redis:// and rediss://: use one for all"));
        }
        if !uses_tls(first) && self.tls != TlsOptions::default() {
            return Err(invalid("certificates need a rediss:// URL: redis:// is not encrypted"));
        }
        let tls = uses_tls(first).then(|| Tls::new(&self.tls)).transpose()?;
        parsed.iter().map(|seed| self.address(seed, first, tls.clone())).collect()
    }

    fn address(
        &self,
        seed: &ConnectionInfo,
        first: &ConnectionInfo,
        tls: Option<Tls>,
    ) -> Result<Address> {
        let (ConnectionAddr::Tcp(host, port)
        | ConnectionAddr::TcpTls { host, port, insecure: false, .. }) = seed.addr().clone()
        else {
            return Err(invalid("#insecure is not supported: give the authority, or the TLS name"));
        };
        let own = seed.redis_settings();
        let has_login = own.username().is_some() || own.password().is_some();
        let login = if has_login { own } else { first.redis_settings() };
        let user = self.user.as_deref().or(login.username());
        // Without any password the user's name is not sent, and calls would run as `default`.
        let password = self.password.as_deref().or(login.password()).or(user.and(Some("")));
        Ok(Address {
            host,
            port,
            tls,
            user: user.map(String::from),
            password: password.map(String::from),
            database: login.db(),
            timeout: self.timeout,
        })
    }
}

/// No error quotes the URL, since any part of a malformed one may be the password.
fn parse(url: &str) -> Result<ConnectionInfo> {
    let url = url.trim();
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    let after_host = after_scheme.find(['/', '?', '#']).map_or("", |at| &after_scheme[at..]);
    if after_host.contains('@') {
        return Err(invalid("in a URL's password, write / as %2F, ? as %3F and # as %23"));
    }
    match url.into_connection_info() {
        Ok(seed) if !matches!(seed.addr(), ConnectionAddr::Unix(_)) => Ok(seed),
        _ => Err(invalid(
            "a server's URL must look like redis://[[user]:password@]host[:port][/database], \
             with rediss:// for TLS",
        )),
    }
}

fn uses_tls(seed: &ConnectionInfo) -> bool {
    matches!(seed.addr(), ConnectionAddr::TcpTls { .. })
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
        let address = |url: &String| parse(url).map(|seed| seed.addr().to_string()).ok();
        f.debug_struct("Options")
            .field("seeds", &self.urls.iter().filter_map(address).collect::<Vec<_>>())
            .field("timeout", &self.timeout)
            .field("retry_for", &self.retry_for)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_url_is_refused_without_being_quoted() {
        let urls = [
            "redis://user:6379#hunter2@host",
            "redis://user:1/hunter2@host",
            "redis://:hunter2@",
            "http://:hunter2@host",
            "redis://host?protocol=hunter2",
            "hunter2",
        ];
        for options in urls.map(Options::new) {
            let error = options.seeds().err().unwrap();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert!(!format!("{error:?} {options:?}").contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_seed_without_a_login_uses_the_first_one() {
        let options =
            Options::new("redis://app:p%2Fw@a\r\n").seed("valkey://b").seed("redis://u@c");
        let seeds = options.seeds().unwrap();
        let logins = seeds.iter().filter_map(|it| it.user.as_deref().zip(it.password.as_deref()));
        let logins: Vec<_> = logins.collect();
        assert_eq!(logins, [("app", "p/w"), ("app", "p/w"), ("u", "")]);
    }

    #[test]
    fn a_secret_is_never_sent_in_the_clear_by_mistake() {
        assert!(Options::new("rediss://:pw@a").seed("redis://b").seeds().is_err());
        assert!(Options::new("redis://:pw@a").certificate_authority("pem").seeds().is_err());
    }
}
