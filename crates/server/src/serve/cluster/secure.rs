//! TLS on every link between nodes.
//!
//! Without `cluster.ssl`, a node shows a key that it made at start, and accepts any. That session is private, but
//! with nobody in particular. The cluster's handshake then proves the secret for that very session, and nothing else
//! is sent before it has. This is the channel binding of RFC 9266. If the TLS key were derived from the secret, it
//! would be shown to whoever connects, who could then test guesses at leisure.

use crate::serve::small_memory::client_buffer_bytes;
use crate::tls::TlsIdentity;
use anyhow::{Result, anyhow};
use leveret_cluster::PeerConnection;
use ring::rand::SystemRandom;
use ring::signature::Ed25519KeyPair;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::{cipher_suite, sign};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    AlertDescription, ClientConfig, ConnectionCommon, DigitallySignedStruct, Error, PeerIncompatible, ServerConfig,
    SignatureScheme,
};
use std::io::{self, ErrorKind};
use std::num::NonZeroU32;
use std::sync::Arc;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The label that RFC 9266 gives to the keying material.
const BINDING_LABEL: &[u8] = b"EXPORTER-Channel-Binding";
/// rustls reads 4 KiB at a time, which without a buffer would be a system call each.
const READ_BYTES: usize = 64 << 10;
/// At most this much is sealed ahead of the socket.
const SEALED_BYTES_MAX: usize = 64 << 10;
/// Every node must derive the same key, so the salt and the rounds never change.
const KEY_SALT: &[u8] = b"leveret cluster key";
const KEY_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

/// The stream in a [`PeerConnection`] that was accepted.
pub type Inbound = tokio_rustls::server::TlsStream<BufReader<TcpStream>>;

/// An impostor at a node's address is sent a proof. The rounds slow down each guess that it tests against that.
pub fn derive_key(secret: &str) -> [u8; 32] {
    let mut key = [0; 32];
    ring::pbkdf2::derive(ring::pbkdf2::PBKDF2_HMAC_SHA256, KEY_ROUNDS, KEY_SALT, secret.as_bytes(), &mut key);
    key
}

#[derive(Clone)]
pub enum PeerTls {
    Anonymous(Arc<ServerConfig>, Arc<ClientConfig>),
    Certified(Arc<TlsIdentity>),
}

impl PeerTls {
    pub fn new(identity: Option<Arc<TlsIdentity>>) -> Result<Self> {
        identity.map_or_else(Self::anonymous, |identity| Ok(Self::Certified(identity)))
    }

    fn anonymous() -> Result<Self> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
        let usual = rustls::crypto::ring::default_provider();
        let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256, cipher_suite::TLS13_CHACHA20_POLY1305_SHA256];
        let provider = Arc::new(CryptoProvider { cipher_suites, ..usual });

        let pair = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).map_err(|_| anyhow!("cannot make a key"))?;
        let private = sign::any_eddsa_type(&pair.as_ref().into())?;
        let public = private.public_key().expect("an Ed25519 key has one").to_vec();
        let key = Arc::new(CertifiedKey::new(vec![public.into()], private));
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        server.send_tls13_tickets = 0;

        let verifier = Arc::new(AnyKey(provider.signature_verification_algorithms));
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        (client.resumption, client.enable_sni) = (Resumption::disabled(), false);
        Ok(Self::Anonymous(server.into(), client.into()))
    }

    pub async fn connect(&self, address: &str, stream: TcpStream) -> io::Result<PeerConnection> {
        let (config, name) = match self {
            Self::Anonymous(_, client) => (client.clone(), stream.peer_addr()?.ip().into()),
            Self::Certified(identity) => {
                let host = address.rsplit_once(':').unwrap_or_default().0.trim_matches(['[', ']']).to_owned();
                let name = ServerName::try_from(host).map_err(io::Error::other)?;
                (identity.current().client.expect("the identity is for peers"), name)
            }
        };
        let stream = TlsConnector::from(config)
            .connect(name, BufReader::with_capacity(client_buffer_bytes(READ_BYTES), stream))
            .await;
        let mut stream = stream.map_err(explain)?;
        stream.get_mut().1.set_buffer_limit(Some(2 * client_buffer_bytes(SEALED_BYTES_MAX / 2)));
        Ok(PeerConnection { binding: binding(stream.get_ref().1)?, stream: Box::new(stream) })
    }

    pub fn server_config(&self) -> Arc<ServerConfig> {
        match self {
            Self::Anonymous(server, _) => server.clone(),
            Self::Certified(identity) => identity.current().server,
        }
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<PeerConnection> {
        let stream = BufReader::with_capacity(client_buffer_bytes(READ_BYTES), stream);
        let stream: Inbound = TlsAcceptor::from(self.server_config()).accept(stream).await.map_err(explain)?;
        Ok(PeerConnection { binding: binding(stream.get_ref().1)?, stream: Box::new(stream) })
    }
}

fn binding<Side>(session: &ConnectionCommon<Side>) -> io::Result<[u8; 32]> {
    session.export_keying_material([0; 32], BINDING_LABEL, None).map_err(io::Error::other)
}

/// Adds the likely cause to the failure of a TLS handshake.
fn explain(error: io::Error) -> io::Error {
    const UPGRADE: &str = "if it is a Leveret whose links are not encrypted, stop all nodes and upgrade them together";
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        None if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
            format!("it hung up on the TLS handshake; {UPGRADE}")
        }
        Some(Error::InvalidMessage(_)) => format!("it does not speak TLS; {UPGRADE}"),
        Some(
            Error::PeerIncompatible(PeerIncompatible::IncorrectCertificateTypeExtension)
            | Error::AlertReceived(AlertDescription::HandshakeFailure),
        ) => format!("the TLS handshake failed: {error}; cluster.ssl must be set on all nodes or on none"),
        _ => format!("the TLS handshake failed: {error}"),
    };
    io::Error::new(error.kind(), cause)
}

/// Checks only that the server holds the key that it shows.
#[derive(Debug)]
struct AnyKey(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_release_derives_the_same_key() {
        let key: String = super::derive_key("a secret that the nodes share").map(|byte| format!("{byte:02x}")).concat();
        assert_eq!(key, "3a74620d9cdf394a0c128455ecd81ca94ee24d6a6deeb7810420df87c92c38db");
    }
}
