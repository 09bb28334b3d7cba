//! TLS for the adapters that hold their own sockets.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// Who may have signed a server's certificate.
#[derive(Debug)]
pub struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    store: RootCertStore,
    takes_itself: bool,
}

impl Roots {
    pub fn of_file(path: &Path) -> Result<Roots> {
        certificates(path).map(Roots::new)
    }

    pub fn of_system() -> Roots {
        Roots::new(rustls_native_certs::load_native_certs().certs)
    }

    /// Mozilla's.
    pub fn built_in() -> Roots {
        Roots {
            certificates: Vec::new(),
            takes_itself: false,
            store: RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() },
        }
    }

    fn new(certificates: Vec<CertificateDer<'static>>) -> Roots {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Roots { certificates, store, takes_itself: false }
    }

    /// Also takes a server whose certificate is one of these, as libpq does and rustls would not.
    pub fn or_themselves(self) -> Roots {
        Roots { takes_itself: true, ..self }
    }
}

/// Without roots, nothing is checked. `identity` is the files of our certificate and of its key.
pub fn client_config(
    roots: Option<Roots>,
    checks_name: bool,
    identity: Option<[&Path; 2]>,
) -> Result<ClientConfig> {
    // Deprecated for lacking post-quantum key exchange; the other provider is a long C build.
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let verifier = CertificateVerifier {
        roots,
        checks_name,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some([certificate, key]) = identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read {}", key.display()))?;
    Ok(builder.with_client_auth_cert(certificates(certificate)?, key)?)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!all.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(all)
}

#[derive(Debug)]
struct CertificateVerifier {
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(Roots { certificates, store: roots, takes_itself }) = &self.roots {
            let is_root = *takes_itself && certificates.contains(certificate);
            let certificate = ParsedCertificate::try_from(certificate)?;
            if !is_root {
                verify_server_cert_signed_by_trust_anchor(
                    &certificate,
                    roots,
                    chain,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
