//! A listener's certificate and the clients that it trusts, kept up with their files.

mod peer;

pub use peer::describe;

use crate::config;
use anyhow::{Context, Result, bail, ensure};
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};
use x509_cert::Certificate;
use x509_cert::der::Decode;

const FILE_BYTES_MAX: u64 = 4 << 20;
const CHAIN_LENGTH_MAX: usize = 8;

pub struct Identity {
    /// The prefix of its keys in the configuration.
    name: &'static str,
    settings: config::Tls,
    current: Mutex<Configs>,
    /// What the last look at the files found. Their contents are compared, because a swapped link or a copy that
    /// keeps its time stamp changes nothing else.
    seen: Mutex<Result<Files, String>>,
}

#[derive(Clone)]
pub struct Configs {
    pub server: Arc<ServerConfig>,
    /// For connecting to another node.
    pub client: Option<Arc<ClientConfig>>,
}

#[derive(PartialEq)]
struct Files {
    certificate: Pem,
    key: Pem,
    authorities: Option<Pem>,
}

#[derive(PartialEq)]
struct Pem {
    path: PathBuf,
    text: Vec<u8>,
}

impl Identity {
    pub fn load(name: &'static str, settings: &config::Tls) -> Result<Arc<Self>> {
        let files = Files::read(settings).context(name)?;
        let (config, has_expired) = files.build(settings).context(name)?;
        if has_expired {
            tracing::warn!("{name}: the certificate in {} has expired", files.certificate.path.display());
        }
        let (current, seen) = (Mutex::new(config), Mutex::new(Ok(files)));
        Ok(Arc::new(Self { name, settings: settings.clone(), current, seen }))
    }

    pub fn current(&self) -> Configs {
        self.current.lock().expect("a panic ends the process").clone()
    }

    /// New connections get what the files hold now, unless that is unusable. Open ones go on as they are.
    pub fn reload(&self, even_if_unchanged: bool) {
        let mut seen = self.seen.lock().expect("a panic ends the process");
        let found = Files::read(&self.settings).map_err(|error| format!("{error:#}"));
        if found == *seen && !even_if_unchanged {
            return;
        }
        *seen = found;
        let built = seen.as_ref().map_err(|cause| anyhow::anyhow!("{cause}")).and_then(|files| {
            let (config, has_expired) = files.build(&self.settings)?;
            ensure!(!has_expired, "the certificate in {} has expired", files.certificate.path.display());
            Ok(config)
        });
        match built {
            Ok(config) => {
                *self.current.lock().expect("a panic ends the process") = config;
                tracing::info!("{}: certificates reloaded", self.name);
            }
            Err(error) => tracing::error!("{}: keeping the old certificates: {error:#}", self.name),
        }
    }
}

impl Files {
    fn read(settings: &config::Tls) -> Result<Self> {
        let certificate = settings.certificate_file.as_ref().context("a TLS listener needs a certfile")?;
        Ok(Self {
            certificate: Pem::read(certificate)?,
            key: Pem::read(settings.key_file.as_ref().unwrap_or(certificate))?,
            authorities: settings.authorities_file.as_deref().map(Pem::read).transpose()?,
        })
    }

    /// Also tells whether the certificate has expired.
    fn build(&self, settings: &config::Tls) -> Result<(Configs, bool)> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
        let mut provider = ring::default_provider();
        provider.cipher_suites = settings.ciphers.clone().unwrap_or(provider.cipher_suites);
        let provider = Arc::new(provider);
        let versions = settings.versions.as_deref().unwrap_or(rustls::ALL_VERSIONS);
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(versions)
            .context("no cipher that is listed and offered fits a version that is listed and offered")?;

        let authorities = self.authorities.as_ref().map(Pem::certificates).transpose()?.unwrap_or_default();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        ensure!(!settings.is_for_peers || !roots.is_empty(), "a cacertfile is needed, to check the other nodes by");
        let builder = if settings.verifies_peer {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider.clone());
            let verifier = if settings.allows_no_certificate { verifier.allow_unauthenticated() } else { verifier };
            builder.with_client_cert_verifier(verifier.build().context("verify_peer needs a cacertfile")?)
        } else {
            builder.with_no_client_auth()
        };

        let (mut chain, path) = (self.certificate.certificates()?, self.certificate.path.display());
        let leaf = Certificate::from_der(&chain[0]).with_context(|| format!("{path} holds a damaged certificate"))?;
        complete(&mut chain, &authorities);
        let key = self.key.private_key(settings.key_password.as_deref())?;
        let mut config = builder
            .with_single_cert(chain.clone(), key.clone_key())
            .with_context(|| format!("cannot use {path} with the key in {}", self.key.path.display()))?;
        config.ignore_client_order = settings.prefers_own_ciphers;
        let client = settings.is_for_peers.then(|| {
            let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(versions)?;
            builder.with_root_certificates(roots).with_client_auth_cert(chain, key).map(Arc::new)
        });
        let expires_at = UNIX_EPOCH + leaf.tbs_certificate().validity().not_after.to_unix_duration();
        Ok((Configs { server: config.into(), client: client.transpose()? }, expires_at < SystemTime::now()))
    }
}

/// RabbitMQ's users keep intermediate certificates in `cacertfile`, and count on clients being sent them.
fn complete(chain: &mut Vec<CertificateDer<'static>>, authorities: &[CertificateDer<'static>]) {
    let names = |der: &CertificateDer| {
        let certificate = Certificate::from_der(der).ok()?;
        Some((certificate.tbs_certificate().subject().clone(), certificate.tbs_certificate().issuer().clone()))
    };
    while let Some((_, wanted)) = chain.last().and_then(names).filter(|_| chain.len() < CHAIN_LENGTH_MAX) {
        let is_next = |der: &&CertificateDer| names(der).is_some_and(|(own, issuer)| own == wanted && own != issuer);
        let Some(next) = authorities.iter().find(is_next) else { return };
        chain.push(next.clone());
    }
}

impl Pem {
    fn read(path: &Path) -> Result<Self> {
        let mut text = Vec::new();
        let read = File::open(path).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut text));
        let length = read.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(length as u64 <= FILE_BYTES_MAX, "{} is longer than {FILE_BYTES_MAX} bytes", path.display());
        Ok(Self { path: path.into(), text: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).into() })
    }

    /// At least one.
    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        match CertificateDer::pem_slice_iter(&self.text).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            _ => bail!("{} holds no whole certificate in PEM format", self.path.display()),
        }
    }

    /// A parser's error could quote the key, so none is passed on.
    fn private_key(&self, password: Option<&str>) -> Result<PrivateKeyDer<'static>> {
        const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
        let (text, path) = (String::from_utf8_lossy(&self.text), self.path.display());
        ensure!(
            !text.contains("Proc-Type: 4,ENCRYPTED"),
            "the key in {path} is encrypted in OpenSSL's old format; convert it with `openssl pkcs8 -topk8`"
        );
        let Some((start, end)) = text.find("-----BEGIN ENCRYPTED PRIVATE KEY-----").zip(text.find(END)) else {
            let key = PrivateKeyDer::from_pem_slice(&self.text).ok();
            return key.with_context(|| format!("{path} holds no private key in PEM format"));
        };
        let password = password.with_context(|| format!("the key in {path} is encrypted, and no password is set"))?;
        let decrypt = || {
            let (_, sealed) = SecretDocument::from_pem(text.get(start..end + END.len())?).ok()?;
            EncryptedPrivateKeyInfoRef::try_from(sealed.as_bytes()).ok()?.decrypt(password).ok()
        };
        let key = decrypt().with_context(|| format!("the password is wrong for {path}, or its cipher is not AES"))?;
        Ok(PrivatePkcs8KeyDer::from(key.as_bytes().to_vec()).into())
    }
}
