//! A throwaway certificate authority, made by the `openssl` program.

use std::{path::PathBuf, process::Command, sync::Arc};

use tempfile::TempDir;

/// An authority, and a certificate for 127.0.0.1 that servers and clients can both present.
#[derive(Clone, Debug)]
pub struct Certificates(Arc<TempDir>);

impl Certificates {
    /// Makes new keys and certificates, valid for two days.
    pub fn generate() -> Self {
        Self::naming("IP:127.0.0.1")
    }

    /// The same for another subject, such as `DNS:cache.test`.
    pub fn naming(subject: &str) -> Self {
        let dir = TempDir::new().expect("a temporary directory");
        let issue = |arguments: &str| {
            let output = Command::new("openssl")
                .args("req -x509 -nodes -days 2 -newkey ec".split(' '))
                .args(["-pkeyopt", "ec_paramgen_curve:prime256v1"])
                .args(arguments.split_whitespace())
                .current_dir(&dir)
                .output()
                .expect("openssl should be on PATH");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        issue("-subj /CN=authority -keyout ca.key -out ca.pem");
        issue(&format!(
            "-subj /CN=node -keyout node.key -out node.pem -CA ca.pem -CAkey ca.key
             -addext subjectAltName={subject} -addext basicConstraints=critical,CA:FALSE",
        ));
        Self(Arc::new(dir))
    }

    /// The PEM file of the authority.
    pub fn authority(&self) -> PathBuf {
        self.0.path().join("ca.pem")
    }

    /// The PEM file of the certificate.
    pub fn certificate(&self) -> PathBuf {
        self.0.path().join("node.pem")
    }

    /// The PEM file of the certificate's private key.
    pub fn key(&self) -> PathBuf {
        self.0.path().join("node.key")
    }
}
