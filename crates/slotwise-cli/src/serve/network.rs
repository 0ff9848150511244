//! Where the nodes listen, and for whom.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
};

use slotwise_core::Result;
use slotwise_redis::{Endpoint, EndpointBuilder};

use crate::address::read;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The first node's port. The others follow it; 0 takes free ports
    #[arg(long, default_value_t = 7000)]
    pub port: u16,
    /// The address to listen on. Any but loopback needs passwords or client certificates
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into(), value_name = "IP")]
    bind: IpAddr,
    /// The name or the address to send clients to, from a container or behind a proxy
    #[arg(long, value_name = "HOST", visible_alias = "announce-ip")]
    announce_host: Option<String>,
    /// The port to send clients to for the first node. The others follow it
    #[arg(long, value_name = "PORT")]
    announce_port: Option<u16>,
    /// What clients must give with AUTH
    #[arg(long, env = "SLOTWISE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Users and their rights, in Redis's format
    #[arg(long, value_name = "FILE")]
    aclfile: Option<PathBuf>,
    /// Speak only TLS, with the certificates in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file of that certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Demand a client certificate from an authority in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
}

impl Args {
    pub fn endpoint(&self) -> Result<EndpointBuilder> {
        let mut builder = Endpoint::builder().bind(self.bind).port(self.port);
        builder = self.password.iter().fold(builder, EndpointBuilder::password);
        builder = self.aclfile.iter().fold(builder, EndpointBuilder::acl_file);
        builder = self.announce_host.iter().fold(builder, EndpointBuilder::announce_host);
        builder = self.announce_port.into_iter().fold(builder, EndpointBuilder::announce_port);
        if let (Some(certificates), Some(key)) = (&self.tls_cert, &self.tls_key) {
            builder = builder.tls(read(certificates)?, read(key)?);
        }
        Ok(self
            .tls_ca
            .as_deref()
            .map(read)
            .transpose()?
            .into_iter()
            .fold(builder, EndpointBuilder::client_authorities))
    }

    /// A command that reaches the node at `port`.
    pub fn example(&self, port: u16) -> String {
        let host = match self.bind {
            IpAddr::V4(Ipv4Addr::LOCALHOST | Ipv4Addr::UNSPECIFIED) => String::new(),
            ip if ip.is_unspecified() => " -h ::1".into(),
            ip => format!(" -h {ip}"),
        };
        let flags = [
            (self.tls_cert.is_some(), " --tls --cacert FILE"),
            (self.tls_ca.is_some(), " --cert FILE --key FILE"),
            (self.aclfile.is_some(), " --user NAME"),
            (self.password.is_some() || self.aclfile.is_some(), " --askpass"),
        ];
        format!(
            "redis-cli -c{host} -p {port}{}",
            String::from_iter(flags.iter().filter(|it| it.0).map(|it| it.1))
        )
    }
}
