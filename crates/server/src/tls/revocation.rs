//! Certificate revocation lists, from files.

use super::pem::Pem;
use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use std::cmp::Reverse;
use std::path::PathBuf;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::ext::pkix::CrlNumber;

/// The most that all the files together may hold, since they are read every second.
const BYTES_MAX: usize = 16 << 20;

pub type RevocationList = CertificateRevocationListDer<'static>;

/// Each path is a file or a folder of them.
pub fn read<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<Pem>> {
    let (mut files, mut bytes) = (Vec::new(), 0);
    for path in paths {
        for file in crate::config::files_at(path).with_context(|| format!("cannot read {}", path.display()))? {
            let file = Pem::read(&file)?;
            bytes += file.text.len();
            ensure!(bytes <= BYTES_MAX, "the revocation lists are longer than {BYTES_MAX} bytes together");
            files.push(file);
        }
    }
    Ok(files)
}

/// Returns the newest list first, because rustls consults only the first list that covers a certificate.
pub fn lists(files: &[Pem]) -> Result<Vec<RevocationList>> {
    let mut lists = Vec::new();
    for Pem { path, text } in files {
        let damaged = || format!("{} holds no whole revocation list, in PEM or DER format", path.display());
        let mut found =
            RevocationList::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok().with_context(damaged)?;
        // A folder in OpenSSL's layout has the authorities' certificates too.
        if found.is_empty() && CertificateDer::from_pem_slice(text).is_err() {
            found.push(text.clone().into());
        }
        for list in found {
            lists.push((recency(&list).with_context(damaged)?, list));
        }
    }
    ensure!(!lists.is_empty(), "crl_check needs a revocation list: set crl_sources.1.path to a folder that has one");
    lists.sort_by_key(|(recency, _)| Reverse(recency.clone()));
    Ok(lists.into_iter().map(|(_, list)| list).collect())
}

/// A key that sorts lists by age: the second of issue, then the length of the list's number, then its digits.
fn recency(list: &RevocationList) -> Option<(u64, usize, Vec<u8>)> {
    let list = <CertificateList>::from_der(list).ok()?.tbs_cert_list;
    let number = list.crl_extensions.iter().flatten().find(|extension| extension.extn_id == CrlNumber::OID);
    let number = number.map_or(&[][..], |number| number.extn_value.as_bytes());
    Some((list.this_update.to_unix_duration().as_secs(), number.len(), number.into()))
}
