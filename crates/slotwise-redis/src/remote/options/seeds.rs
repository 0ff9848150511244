//! From URLs to addresses.

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo};
use slotwise_core::Result;

use super::{Options, invalid};
use crate::remote::net::{Address, Tls, TlsOptions};

impl Options {
    /// Whether the first URL chooses a database, even if that is 0.
    pub(in crate::remote) fn names_database(&self) -> bool {
        let url = redis::parse_redis_url(self.urls[0].trim());
        url.is_some_and(|url| !url.path().trim_matches('/').is_empty())
    }

    /// The seeds, each with its login and certificates.
    pub(in crate::remote) fn seeds(&self) -> Result<Vec<Address>> {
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
pub(super) fn parse(url: &str) -> Result<ConnectionInfo> {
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

#[cfg(test)]
mod tests {
    use slotwise_core::ErrorKind;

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
