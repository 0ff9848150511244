//! The options of an endpoint, and checking them.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, fs};

use slotwise_core::{Codec, Error, ErrorKind, Result};

use super::{Endpoint, Ports};
use crate::acl::{self, User, Users};
use crate::backend::{self, Nodes, Servable};
use crate::host::Setup;
#[cfg(feature = "lua")]
use crate::lua::Limits;
use crate::{Value, command};

/// Where an [`Endpoint`] listens, and for whom.
#[derive(Clone)]
#[must_use]
pub struct EndpointBuilder {
    ip: IpAddr,
    port: u16,
    password: Option<String>,
    users: Option<UserSource>,
    allows_del: bool,
    announced_host: Option<String>,
    announced_port: Option<u16>,
    #[cfg(feature = "tls")]
    tls: Option<(Vec<u8>, Vec<u8>)>,
    #[cfg(feature = "tls")]
    client_authorities: Option<Vec<u8>>,
    #[cfg(feature = "lua")]
    script_limits: Limits,
    #[cfg(feature = "lua")]
    libraries: Vec<Vec<u8>>,
}

#[derive(Clone)]
enum UserSource {
    Text(String),
    File(PathBuf),
}

impl EndpointBuilder {
    pub(super) fn new() -> Self {
        Self {
            ip: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            password: None,
            users: None,
            allows_del: false,
            announced_host: None,
            announced_port: None,
            #[cfg(feature = "tls")]
            tls: None,
            #[cfg(feature = "tls")]
            client_authorities: None,
            #[cfg(feature = "lua")]
            script_limits: Limits::default(),
            #[cfg(feature = "lua")]
            libraries: Vec::new(),
        }
    }

    /// The address to listen on, instead of `127.0.0.1`. Any but loopback needs a password for
    /// every user, or client certificates.
    pub fn bind(mut self, ip: impl Into<IpAddr>) -> Self {
        self.ip = ip.into();
        self
    }

    /// Puts the nodes on consecutive ports from this one, instead of on free ports, which 0 also
    /// asks for. Nodes that join later get free ports.
    pub fn port(mut self, first: u16) -> Self {
        self.port = first;
        self
    }

    /// Has clients give this password with `AUTH` or `HELLO`.
    /// It is that of the user `default`.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Gives every node these users, in the format of Redis's ACL file.
    ///
    /// ```
    /// # use slotwise_redis::Endpoint;
    /// let builder = Endpoint::builder().users("user default off\nuser reports on >secret %R~report:* +@read");
    /// ```
    ///
    /// Without a line for `default`, that user may do anything, and has the [`password`](Self::password).
    pub fn users(mut self, lines: impl Into<String>) -> Self {
        self.users = Some(UserSource::Text(lines.into()));
        self
    }

    /// [`users`](Self::users) from a file, which `ACL LOAD` reads again and `ACL SAVE` replaces.
    pub fn acl_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.users = Some(UserSource::File(path.into()));
        self
    }

    /// The host name or IP address that redirects and `CLUSTER` give clients, for a container or a proxy.
    /// By default it is the address by which each client came.
    pub fn announce_host(mut self, host: impl Into<String>) -> Self {
        self.announced_host = Some(host.into());
        self
    }

    /// Tells clients this port in place of the first [`port`](Self::port), and the next ones for the others.
    pub fn announce_port(mut self, first: u16) -> Self {
        self.announced_port = Some(first);
        self
    }

    /// Speaks only TLS, with this chain of certificates and its private key, both in PEM.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, certificates: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.tls = Some((certificates.into(), key.into()));
        self
    }

    /// With [`tls`](Self::tls), admits only clients with a certificate from one of these authorities, in PEM.
    #[cfg(feature = "tls")]
    pub fn client_authorities(mut self, certificates: impl Into<Vec<u8>>) -> Self {
        self.client_authorities = Some(certificates.into());
        self
    }

    /// The memory that the scripts of one node may use, instead of 1 GiB.
    #[cfg(feature = "lua")]
    pub fn script_memory(mut self, bytes: usize) -> Self {
        self.script_limits.bytes = bytes;
        self
    }

    /// How long a script may run, and so hold its slot, instead of 30 seconds. What it has written by
    /// then stays.
    #[cfg(feature = "lua")]
    pub fn script_timeout(mut self, timeout: std::time::Duration) -> Self {
        self.script_limits.time = timeout;
        self
    }

    /// Gives every shard this function library, as `FUNCTION LOAD REPLACE` would.
    #[cfg(feature = "lua")]
    pub fn library(mut self, code: impl Into<Vec<u8>>) -> Self {
        self.libraries.push(code.into());
        self
    }

    /// Lets a [read-only](Self::start_read_only) endpoint run `DEL` and `UNLINK`, so that an operator can
    /// drop a bad entry.
    pub fn allow_del(mut self) -> Self {
        self.allows_del = true;
        self
    }

    /// Serves [`Value`]s for reading and writing. Every port is bound before any answers.
    ///
    /// # Errors
    ///
    /// A port is in use, the password is empty, the address needs a password, or the users, the
    /// certificates or a library cannot be read.
    pub fn start(self, data: &impl Servable<Value = Value>) -> Result<Endpoint> {
        self.open(backend::of_values(data), false)
    }

    /// Shows values of any type as their codec encodes them: what `GET` gives here, a real server
    /// would give after restoring the key's payload. Whatever would change the data or the cluster
    /// is refused.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub fn start_read_only<S: Servable<Codec: Codec<S::Value>>>(
        self,
        data: &S,
    ) -> Result<Endpoint> {
        self.open(backend::through_codec(data), true)
    }

    fn open(self, nodes: Nodes, read_only: bool) -> Result<Endpoint> {
        let users = self.read_users()?;
        let open_user = users.values().find(|user| user.is_enabled && user.needs_no_password);
        if let Some(user) = open_user
            .filter(|_| !self.ip.to_canonical().is_loopback() && !self.checks_certificates())
        {
            let (ip, name) = (self.ip, &user.name);
            return Err(invalid(format!(
                "other machines can reach {ip}: set a password for the user {name} to listen on it"
            )));
        }
        let setup = Setup {
            users,
            read_only,
            allows_del: self.allows_del,
            announced: self.announced()?,
            #[cfg(feature = "tls")]
            tls: self.tls_config()?,
            #[cfg(feature = "lua")]
            script_limits: self.script_limits,
            #[cfg(feature = "lua")]
            libraries: command::open_libraries(&nodes(), &self.libraries, self.script_limits)?,
            acl_file: if let Some(UserSource::File(path)) = self.users {
                Some(std::path::absolute(path)?)
            } else {
                None
            },
        };
        let endpoint = Endpoint { ports: Ports::new(nodes, self.ip, setup) };
        endpoint.ports.open(self.port)?;
        Ok(endpoint)
    }

    fn read_users(&self) -> Result<Users> {
        if self.password.as_deref() == Some("") {
            return Err(invalid("the password is empty"));
        }
        let (text, name) = match &self.users {
            None => (Vec::new(), String::new()),
            Some(UserSource::Text(text)) => (text.clone().into(), "the users".into()),
            Some(UserSource::File(path)) => {
                let cannot_read = |cause| {
                    Error::new(ErrorKind::Io, format!("cannot read {}: {cause}", path.display()))
                };
                (fs::read(path).map_err(cannot_read)?, path.display().to_string())
            }
        };
        let default = Arc::new(User::unrestricted(self.password.as_ref().map(String::as_bytes)));
        let users = acl::parse(&text, &default, command::is_command)
            .map_err(|problem| invalid(format!("{name}, {problem}")))?;
        if self.password.is_some() && !Arc::ptr_eq(&users[acl::DEFAULT], &default) {
            return Err(invalid(format!(
                "the user default has both a password and a line in {name}: leave one out"
            )));
        }
        Ok(users)
    }

    fn announced(&self) -> Result<(Option<String>, i32)> {
        let is_host = |host: &str| {
            (1..256).contains(&host.len())
                && host.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
        };
        if self
            .announced_host
            .as_ref()
            .is_some_and(|host| !is_host(host) && host.parse::<IpAddr>().is_err())
        {
            return Err(invalid(
                "the host to announce is neither a name nor an IP address: give a port on its own",
            ));
        }
        let shift = match (self.announced_port, self.port) {
            (None, _) => 0,
            (Some(0), _) | (_, 0) => {
                return Err(invalid(
                    "to announce a port, give the first port too, and neither as 0",
                ));
            }
            (Some(announced), real) => i32::from(announced) - i32::from(real),
        };
        Ok((self.announced_host.clone(), shift))
    }

    fn checks_certificates(&self) -> bool {
        #[cfg(feature = "tls")]
        return self.client_authorities.is_some();
        #[cfg(not(feature = "tls"))]
        false
    }

    #[cfg(feature = "tls")]
    fn tls_config(&self) -> Result<Option<Arc<rustls::ServerConfig>>> {
        match (&self.tls, &self.client_authorities) {
            (Some((chain, key)), authorities) => {
                super::tls::configure(chain, key, authorities.as_deref()).map(Some)
            }
            (None, Some(_)) => {
                Err(invalid("client certificates need TLS: give the endpoint a certificate too"))
            }
            (None, None) => Ok(None),
        }
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message.into())
}

impl fmt::Debug for EndpointBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("EndpointBuilder");
        builder.field("ip", &self.ip).field("port", &self.port).finish_non_exhaustive()
    }
}
