//! A file of certificates, a key or revocation lists.

use anyhow::{Context, Result, bail, ensure};
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const FILE_BYTES_MAX: u64 = 4 << 20;

#[derive(PartialEq)]
pub struct Pem {
    pub path: PathBuf,
    pub text: Vec<u8>,
}

impl Pem {
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = Vec::new();
        let read = File::open(path).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut text));
        let length = read.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(length as u64 <= FILE_BYTES_MAX, "{} is longer than {FILE_BYTES_MAX} bytes", path.display());
        Ok(Self { path: path.into(), text: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).into() })
    }

    /// It is an error if the file has no certificate.
    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        match CertificateDer::pem_slice_iter(&self.text).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            _ => bail!("{} holds no whole certificate in PEM format", self.path.display()),
        }
    }

    /// A parser's error could quote the key, so none is passed on.
    pub fn private_key(&self, password: Option<&str>) -> Result<PrivateKeyDer<'static>> {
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
