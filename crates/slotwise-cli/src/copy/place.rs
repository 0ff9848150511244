//! Either end of a copy: a file, or servers.

use std::{env, ffi::OsStr, path::PathBuf, time::Duration};

use slotwise_core::{Error, ErrorKind, Result};
use slotwise_redis::remote::{Options, raw::Servers};

use crate::address::{self, read};

pub enum Place {
    File(PathBuf),
    Servers(Box<Servers>),
}

#[derive(Debug, clap::Args)]
pub struct ServerArgs {
    /// For rediss://, trust the authorities in this PEM file instead of the system's
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// For rediss://, present the certificate in this PEM file
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The PEM file of that certificate's private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// For rediss://, expect this name in every node's certificate instead of the node's address
    #[arg(long, value_name = "NAME")]
    tls_name: Option<String>,
    /// How many seconds to wait for a silent server, and then for a failover
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

impl ServerArgs {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }

    /// Connects, if `name` is a URL.
    pub fn place(&self, name: &OsStr, seeds: &[String], password_variable: &str) -> Result<Place> {
        let url = name.to_string_lossy();
        let Some((scheme, _)) = url.split_once("://") else {
            address::expect_file(name.as_ref())?;
            if !seeds.is_empty() {
                let message = "a seed goes with a URL, and that side of the copy is a file";
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            return Ok(Place::File(name.into()));
        };
        let timeout = self.timeout();
        let mut options = Options::new(&*url).timeout(timeout).retry_for(timeout);
        options = seeds.iter().fold(options, Options::seed);
        if let Some(password) = env::var(password_variable).ok().filter(|text| !text.is_empty()) {
            options = options.password(password);
        }
        if ["rediss", "valkeys"].contains(&scheme.trim().to_lowercase().as_str()) {
            if let Some(authority) = &self.cacert {
                options = options.certificate_authority(read(authority)?);
            }
            options = self.tls_name.iter().fold(options, Options::tls_name);
            if let (Some(certificate), Some(key)) = (&self.cert, &self.key) {
                options = options.client_certificate(read(certificate)?, read(key)?);
            }
        }
        Ok(Place::Servers(Box::new(Servers::connect(options)?)))
    }
}
