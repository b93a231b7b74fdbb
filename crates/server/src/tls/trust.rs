//! Whose certificates are accepted.

use super::revocation::RevocationList;
use crate::config::{self, Revocation};
use anyhow::{Context, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use std::sync::Arc;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::name::Name;

const CHAIN_LENGTH_MAX: usize = 8;

pub struct Trust<'a> {
    pub settings: &'a config::TlsConfig,
    pub authorities: &'a [CertificateDer<'static>],
    pub lists: Vec<RevocationList>,
    pub provider: Arc<CryptoProvider>,
}

/// rustls's two builders have the same methods, and no trait for them.
macro_rules! checking_revocation {
    ($trust:expr, $builder:expr) => {{
        let builder = $builder.with_crls($trust.lists.clone());
        match $trust.settings.revocation {
            Revocation::Off | Revocation::BestEffort => builder.allow_unknown_revocation_status(),
            Revocation::Peer => builder.enforce_revocation_expiration().only_check_end_entity_revocation(),
            Revocation::Chain => builder.enforce_revocation_expiration(),
        }
    }};
}

impl Trust<'_> {
    /// An intermediate in `cacertfile` is trusted only through a root there, as in RabbitMQ: it may be there just for
    /// the broker's own certificate, and the root may have revoked it. A file with no root trusts all that it has.
    pub fn of_clients(&self) -> Result<Arc<dyn ClientCertVerifier>> {
        let (roots, intermediates): (Vec<_>, Vec<_>) = self.authorities.iter().cloned().partition(is_root);
        let anchors = store(if roots.is_empty() { &intermediates } else { &roots });
        let builder = WebPkiClientVerifier::builder_with_provider(anchors, self.provider.clone());
        let is_optional = self.settings.demands_certificate == Some(false);
        let builder = if is_optional { builder.allow_unauthenticated() } else { builder };
        let verifier = checking_revocation!(self, builder).build().context(self.unusable())?;
        let hints = store(self.authorities).subjects();
        Ok(Arc::new(ChainVerifier { verifier, intermediates, hints, depth: self.settings.depth }))
    }

    /// Verifies the certificate of a node that this one connects to.
    pub fn of_servers(&self) -> Result<Arc<WebPkiServerVerifier>> {
        let builder = WebPkiServerVerifier::builder_with_provider(store(self.authorities), self.provider.clone());
        checking_revocation!(self, builder).build().context(self.unusable())
    }

    fn unusable(&self) -> &'static str {
        match self.authorities {
            [] => "verify_peer needs a cacertfile",
            _ => "cannot use the cacertfile, or a revocation list, which must be of version 2",
        }
    }
}

fn store(authorities: &[CertificateDer<'static>]) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.iter().cloned());
    roots.into()
}

/// A certificate's subject and issuer.
fn names(der: &CertificateDer) -> Option<(Name, Name)> {
    let certificate = Certificate::from_der(der).ok()?;
    Some((certificate.tbs_certificate().subject().clone(), certificate.tbs_certificate().issuer().clone()))
}

fn is_root(der: &CertificateDer<'static>) -> bool {
    names(der).is_some_and(|(subject, issuer)| subject == issuer)
}

/// Adds the intermediates that lead on from the end of `chain`, going by their names alone.
pub fn complete<'a>(chain: &mut Vec<CertificateDer<'a>>, candidates: &[CertificateDer<'a>]) {
    while let Some((_, wanted)) = chain.last().and_then(names).filter(|_| chain.len() < CHAIN_LENGTH_MAX) {
        let is_next = |der: &&CertificateDer| names(der).is_some_and(|(own, issuer)| own == wanted && own != issuer);
        let Some(next) = candidates.iter().find(is_next) else { return };
        chain.push(next.clone());
    }
}

/// Chooses the intermediates from which rustls may build a client's chain.
#[derive(Debug)]
struct ChainVerifier {
    verifier: Arc<dyn ClientCertVerifier>,
    intermediates: Vec<CertificateDer<'static>>,
    /// The authorities that a client is told of, by which it picks a certificate.
    hints: Vec<DistinguishedName>,
    depth: Option<usize>,
}

impl ClientCertVerifier for ChainVerifier {
    fn verify_client_cert(
        &self,
        own: &CertificateDer,
        sent: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let mut candidates = [sent, &self.intermediates].concat();
        if let Some(depth) = self.depth {
            let mut chain = vec![own.clone()];
            complete(&mut chain, &candidates);
            candidates = chain.into_iter().skip(1).take(depth).collect();
        }
        self.verifier.verify_client_cert(own, &candidates, now)
    }

    fn client_auth_mandatory(&self) -> bool {
        self.verifier.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}
