//! Opening a connection to the broker: TCP, perhaps a proxy's tunnel, and perhaps TLS.

use crate::failure::{ExitKind, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Uri, header};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use std::path::Path;
use std::sync::Arc;
use std::{env, io};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// The first of these that is set names the proxy, for either scheme.
const PROXY_VARIABLES: [&str; 6] = ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

pub type HttpSender = SendRequest<Full<Bytes>>;

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub struct HostPort {
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
    is_tls: bool,
}

impl HostPort {
    /// `None` unless the URL is for `http` or `https`.
    pub fn of(url: &Uri) -> Option<Self> {
        let (is_tls, usual_port) = match url.scheme_str()? {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        Some(Self {
            host: url.host()?.trim_matches(['[', ']']).into(),
            port: url.port_u16().unwrap_or(usual_port),
            is_tls,
        })
    }

    fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

pub fn proxy_from_environment(url: &Uri) -> Option<Intercept> {
    let first = |names: &[&str]| names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()));
    let exceptions = first(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
    Matcher::builder().all(first(&PROXY_VARIABLES)?).no(exceptions).build().intercept(url)
}

pub struct Dialer {
    pub broker: HostPort,
    proxy: Option<Intercept>,
    tls: TlsConnector,
}

impl Dialer {
    /// Without a file of `trusted` certificates, the public authorities are trusted.
    pub fn new(broker: HostPort, proxy: Option<Intercept>, trusted: Option<&Path>) -> Result<Self> {
        let roots = match trusted {
            Some(path) => read_roots(path)
                .map_err(|cause| ExitKind::Usage.because(format!("cannot use {}: {cause}", path.display())))?,
            None => RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() },
        };
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
        let provider = rustls::crypto::ring::default_provider().into();
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has ciphers for them")
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { broker, proxy, tls: Arc::new(config).into() })
    }

    pub async fn dial(&self) -> io::Result<HttpSender> {
        let stream = match &self.proxy {
            Some(proxy) => self.tunnel(proxy).await?,
            None => connect(&self.broker).await?,
        };
        speak_http(self.secure(&self.broker, stream).await?).await
    }

    async fn tunnel(&self, proxy: &Intercept) -> io::Result<Box<dyn Duplex>> {
        let address =
            HostPort::of(proxy.uri()).ok_or_else(|| io::Error::other("the proxy is not for http or https"))?;
        let mut sender = speak_http(self.secure(&address, connect(&address).await?).await?).await?;
        let mut request = Request::connect(self.broker.authority()).header(header::HOST, self.broker.authority());
        if let Some(login) = proxy.basic_auth() {
            request = request.header(header::PROXY_AUTHORIZATION, login);
        }
        let request = request.body(Full::default()).map_err(io::Error::other)?;
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("the proxy answered {}", response.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?)))
    }

    async fn secure(&self, peer: &HostPort, stream: Box<dyn Duplex>) -> io::Result<Box<dyn Duplex>> {
        if !peer.is_tls {
            return Ok(stream);
        }
        let name = ServerName::try_from(peer.host.clone()).map_err(io::Error::other)?;
        Ok(Box::new(self.tls.connect(name, stream).await?))
    }
}

async fn connect(peer: &HostPort) -> io::Result<Box<dyn Duplex>> {
    let stream = TcpStream::connect(peer.authority()).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

async fn speak_http(stream: Box<dyn Duplex>) -> io::Result<HttpSender> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    // An error of the connection also reaches the request that it fails.
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

fn read_roots(path: &Path) -> io::Result<RootCertStore> {
    let certificates =
        CertificateDer::pem_slice_iter(&std::fs::read(path)?).collect::<std::result::Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates.map_err(io::Error::other)?) {
        (0, 0) => Err(io::Error::other("it holds no certificate")),
        _ => Ok(roots),
    }
}
