//! A listener's certificate and the clients that it trusts, kept up with their files.

mod dates;
mod peer;
mod pem;
mod revocation;
mod trust;

pub use dates::{Dates, Period};
pub use peer::describe;

use crate::config::{self, Revocation};
use anyhow::{Context, Result, ensure};
use pem::Pem;
use rustls::crypto::ring;
use rustls::server::NoServerSessionStorage;
use rustls::{ClientConfig, ServerConfig};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};
use trust::Trust;
use x509_cert::Certificate;
use x509_cert::der::Decode;

pub struct TlsIdentity {
    /// The prefix of the listener's TLS keys in the configuration.
    name: &'static str,
    settings: config::TlsConfig,
    current: Mutex<Configs>,
    /// What the last look at the files found. Their contents are compared, because a swapped link or a copy that
    /// keeps its time stamp changes nothing else.
    seen: Mutex<Result<PemFiles, String>>,
}

#[derive(Clone)]
pub struct Configs {
    pub server: Arc<ServerConfig>,
    /// The configuration for connecting to another node, if the identity is for peers.
    pub client: Option<Arc<ClientConfig>>,
    pub dates: Dates,
    expires_at: SystemTime,
}

impl Configs {
    fn has_expired(&self) -> bool {
        self.expires_at < SystemTime::now()
    }
}

#[derive(PartialEq)]
struct PemFiles {
    certificate: Pem,
    key: Pem,
    authorities: Option<Pem>,
    /// `None` unless revocation is checked.
    revocations: Option<Vec<Pem>>,
}

impl TlsIdentity {
    pub fn load(name: &'static str, settings: &config::TlsConfig) -> Result<Arc<Self>> {
        let files = PemFiles::read(settings).context(name)?;
        let config = files.build(settings).context(name)?;
        if config.has_expired() {
            tracing::warn!("{name}: the certificate in {} has expired", files.certificate.path.display());
        }
        let (current, seen) = (Mutex::new(config), Mutex::new(Ok(files)));
        Ok(Arc::new(Self { name, settings: settings.clone(), current, seen }))
    }

    pub fn current(&self) -> Configs {
        self.current.lock().expect("a panic ends the process").clone()
    }

    /// New connections get what the files hold now, unless that is unusable. Open connections are not affected.
    pub fn reload(&self, even_if_unchanged: bool) {
        let mut seen = self.seen.lock().expect("a panic ends the process");
        let found = PemFiles::read(&self.settings).map_err(|error| format!("{error:#}"));
        if found == *seen && !even_if_unchanged {
            return;
        }
        *seen = found;
        let built = seen.as_ref().map_err(|cause| anyhow::anyhow!("{cause}")).and_then(|files| {
            let config = files.build(&self.settings)?;
            // An expired certificate is taken if the one in use has expired too, so that a new revocation gets in.
            let is_no_worse = !config.has_expired() || self.current().has_expired();
            ensure!(is_no_worse, "the certificate in {} has expired", files.certificate.path.display());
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

impl PemFiles {
    fn read(settings: &config::TlsConfig) -> Result<Self> {
        let certificate = settings.certificate_file.as_ref().context("a TLS listener needs a certfile")?;
        Ok(Self {
            certificate: Pem::read(certificate)?,
            key: Pem::read(settings.key_file.as_ref().unwrap_or(certificate))?,
            authorities: settings.authorities_file.as_deref().map(Pem::read).transpose()?,
            revocations: (settings.verifies_peer && settings.revocation != Revocation::Off)
                .then(|| revocation::read(settings.revocation_paths.iter()))
                .transpose()?,
        })
    }

    fn build(&self, settings: &config::TlsConfig) -> Result<Configs> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
        let mut provider = ring::default_provider();
        provider.cipher_suites = settings.ciphers.clone().unwrap_or(provider.cipher_suites);
        let provider = Arc::new(provider);
        let versions = settings.versions.as_deref().unwrap_or(rustls::ALL_VERSIONS);
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(versions)
            .context("no cipher that is listed and offered fits a version that is listed and offered")?;

        let authorities = self.authorities.as_ref().map(Pem::certificates).transpose()?.unwrap_or_default();
        ensure!(
            !settings.is_for_peers || !authorities.is_empty(),
            "a cacertfile is needed, to check the other nodes by"
        );
        let lists = self.revocations.as_deref().map(revocation::lists).transpose()?.unwrap_or_default();
        let trust = Trust { settings, authorities: &authorities, lists, provider: provider.clone() };
        let builder = if settings.verifies_peer {
            builder.with_client_cert_verifier(trust.of_clients()?)
        } else {
            ensure!(settings.demands_certificate != Some(true), "fail_if_no_peer_cert needs verify = verify_peer");
            builder.with_no_client_auth()
        };

        let (mut chain, path) = (self.certificate.certificates()?, self.certificate.path.display());
        let leaf = Certificate::from_der(&chain[0]).with_context(|| format!("{path} holds a damaged certificate"))?;
        // RabbitMQ's users keep intermediate certificates in `cacertfile`, and count on clients being sent them.
        trust::complete(&mut chain, &authorities);
        let dates = Dates::of(&chain, &authorities);
        let key = self.key.private_key(settings.key_password.as_deref())?;
        let mut config = builder
            .with_single_cert(chain.clone(), key.clone_key())
            .with_context(|| format!("cannot use {path} with the key in {}", self.key.path.display()))?;
        config.ignore_client_order = settings.prefers_own_ciphers;
        if settings.forbids_resumption {
            (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        }
        let client = settings.is_for_peers.then(|| {
            let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(versions)?;
            anyhow::Ok(Arc::new(builder.with_webpki_verifier(trust.of_servers()?).with_client_auth_cert(chain, key)?))
        });
        let expires_at = UNIX_EPOCH + leaf.tbs_certificate().validity().not_after.to_unix_duration();
        Ok(Configs { server: config.into(), client: client.transpose()?, dates, expires_at })
    }
}
