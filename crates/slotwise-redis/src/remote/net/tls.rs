//! Whom to trust, and which certificate to present.

use std::{io, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use slotwise_core::{Error, ErrorKind, Result};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

/// What the app has set. Certificates and keys are PEM text.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct TlsOptions {
    pub authority: Option<Vec<u8>>,
    pub chain_and_key: Option<(Vec<u8>, Vec<u8>)>,
    pub name: Option<String>,
}

#[derive(Clone)]
pub struct Tls {
    config: Arc<ClientConfig>,
    /// The name that every node's certificate must have, instead of the node's own address.
    name: Option<ServerName<'static>>,
}

impl Tls {
    pub fn new(options: &TlsOptions) -> Result<Self> {
        let invalid = |message| Error::new(ErrorKind::InvalidArgument, message);
        // The cause is left out because it can quote a line of the private key.
        let config = config(options)
            .ok_or_else(|| invalid("a certificate or private key is not valid PEM"))?;
        let name = options.name.clone().map(ServerName::try_from).transpose();
        let name = name.map_err(|_| invalid("the TLS name is not a host name or an IP address"))?;
        Ok(Self { config: Arc::new(config), name })
    }

    /// Starts a session with `host`.
    pub async fn secure(&self, host: &str, tcp: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = match &self.name {
            Some(name) => name.clone(),
            None => ServerName::try_from(host.to_owned()).map_err(io::Error::other)?,
        };
        TlsConnector::from(self.config.clone()).connect(name, tcp).await
    }
}

fn config(options: &TlsOptions) -> Option<ClientConfig> {
    let mut roots = RootCertStore::empty();
    match &options.authority {
        Some(pem) => certificates(pem)?.into_iter().try_for_each(|it| roots.add(it)).ok()?,
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    let config =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config.ok()?.with_root_certificates(roots);
    let Some((chain, key)) = &options.chain_and_key else {
        return Some(config.with_no_client_auth());
    };
    config
        .with_client_auth_cert(certificates(chain)?, PrivateKeyDer::from_pem_slice(key).ok()?)
        .ok()
}

/// The process's default, which is *ring* unless the app has installed another.
#[allow(deprecated, reason = "ring builds anywhere, and an app can install another first")]
fn provider() -> Arc<CryptoProvider> {
    _ = ring::default_provider().install_default();
    CryptoProvider::get_default().expect("one is installed").clone()
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem).map(Result::ok).collect::<Option<_>>()?;
    (!all.is_empty()).then_some(all)
}
