//! From PEM files to what rustls needs. No error quotes them.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use slotwise_core::{Error, ErrorKind, Result};

pub fn configure(
    chain: &[u8],
    key: &[u8],
    authorities: Option<&[u8]>,
) -> Result<Arc<ServerConfig>> {
    #[allow(deprecated, reason = "ring builds anywhere, and an app can install another first")]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    let provider = rustls::crypto::CryptoProvider::get_default().cloned().unwrap_or_else(ring);
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(invalid)?;
    let builder = match authorities {
        None => builder.with_no_client_auth(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            certificates(pem, "authority")?
                .into_iter()
                .try_for_each(|it| roots.add(it))
                .map_err(invalid)?;
            builder.with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
                    .build()
                    .map_err(invalid)?,
            )
        }
    };
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| invalid("the key's PEM has no private key, or an encrypted one"))?;
    builder
        .with_single_cert(certificates(chain, "certificate")?, key)
        .map(Arc::new)
        .map_err(invalid)
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty())
        .ok_or_else(|| invalid(format_args!("the {what}'s PEM has no certificate")))
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("cannot set up TLS: {problem}"))
}
