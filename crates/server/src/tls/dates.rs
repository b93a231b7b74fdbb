//! When the certificates that a listener uses are valid.

use rustls::pki_types::CertificateDer;
use serde::{Deserialize, Serialize};
use x509_cert::Certificate;
use x509_cert::der::Decode;

/// The validity of the certificates that are loaded. After a refused reload, those are not the ones in the files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dates {
    /// For the listener's own certificate, and those that it sends along.
    pub chain: Option<Period>,
    pub authorities: Option<Period>,
}

/// The time during which all of some certificates are valid, in seconds since 1970.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Period {
    pub from: u64,
    pub until: u64,
}

impl Dates {
    pub(super) fn of(chain: &[CertificateDer], authorities: &[CertificateDer]) -> Self {
        Self { chain: Period::of(chain), authorities: Period::of(authorities) }
    }
}

impl Period {
    fn of(certificates: &[CertificateDer]) -> Option<Self> {
        let periods = certificates.iter().filter_map(|der| Certificate::from_der(der).ok()).map(|certificate| {
            let validity = certificate.tbs_certificate().validity();
            let [from, until] = [validity.not_before, validity.not_after].map(|it| it.to_unix_duration().as_secs());
            Self { from, until }
        });
        periods.reduce(|a, b| Self { from: a.from.max(b.from), until: a.until.min(b.until) })
    }
}
