//! Whom TLS trusts, and saying who has signed a certificate that it does not.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, SignatureScheme};
use rustls_platform_verifier::Verifier;

/// Trusts the platform's CAs and `extra`.
pub(crate) fn config(extra: Vec<CertificateDer<'static>>) -> Result<ClientConfig, Error> {
    let provider = Arc::new(default_provider());
    let verifier = NamesIssuer(Verifier::new_with_extra_roots(extra, Arc::clone(&provider))?);
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the certificate was issued by {0:?}, which is not trusted; if it should be, give its PEM to --ca-file"
)]
struct UnknownIssuer(String);

/// Decides nothing itself: it only rewords one refusal.
#[derive(Debug)]
struct NamesIssuer(Verifier);

impl ServerCertVerifier for NamesIssuer {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.0.verify_server_cert(own, chain, name, ocsp, now).map_err(|refusal| {
            let is_unknown = refusal == Error::InvalidCertificate(CertificateError::UnknownIssuer);
            let issuer = issuer(chain.last().unwrap_or(own)).filter(|_| is_unknown);
            issuer.map_or(refusal, |issuer| Error::Other(OtherError(Arc::new(UnknownIssuer(issuer)))))
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

/// The parts of the issuer's name, such as its organisation and common name. RFC 5280, section 4.1, has the layout.
fn issuer(certificate: &[u8]) -> Option<String> {
    #[expect(clippy::redundant_closure_for_method_calls, reason = "the method is not general over lifetimes")]
    let items =
        |der: &[u8]| yasna::parse_der(der, |list| list.collect_sequence_of(|item| item.read_der())).ok();
    // After the version, the serial number and the signature's algorithm.
    let name = items(items(certificate)?.first()?)?.into_iter().nth(3)?;
    let parts = yasna::parse_der(&name, |name| {
        name.collect_sequence_of(|level| {
            level.collect_set_of(|part| {
                part.read_sequence(|part| {
                    part.next().read_oid()?;
                    Ok(String::from_utf8_lossy(part.next().read_tagged_der()?.value()).into_owned())
                })
            })
        })
    });
    Some(parts.ok()?.concat().join(", "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_input_makes_it_panic_or_crawl() {
        let certificate = rcgen::generate_simple_self_signed([]).unwrap().cert;
        assert_eq!(super::issuer(certificate.der()).as_deref(), Some("rcgen self signed cert"));
        paddock_fuzz::bytes(&[certificate.der()], super::issuer);
    }
}
