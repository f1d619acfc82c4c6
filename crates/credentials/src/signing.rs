//! Signing JWTs with RS256.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use paddock_protocol::identity::PublicKey;
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::digest;

/// An RSA private key.
pub struct SigningKey(RsaKeyPair);

/// Some text is not a key that can sign.
#[derive(Debug, thiserror::Error)]
#[error("it is not an unencrypted RSA private key of 2048 bits or more")]
pub struct NotAKey;

impl SigningKey {
    /// A new key, as text for [`from_stored`](Self::from_stored). It can take a second.
    pub fn generate() -> String {
        let key = RsaKeyPair::generate(KeySize::Rsa2048).and_then(|key| key.as_der());
        BASE64.encode(key.expect("the system has randomness").as_ref())
    }

    /// Reads what [`generate`](Self::generate) gave.
    pub fn from_stored(text: &str) -> Result<Self, NotAKey> {
        RsaKeyPair::from_pkcs8(&BASE64.decode(text).map_err(|_| NotAKey)?).map(Self).map_err(|_| NotAKey)
    }

    /// Reads a PEM file, in either of its usual forms.
    pub fn from_pem(pem: &[u8]) -> Result<Self, NotAKey> {
        let key = match PrivateKeyDer::from_pem_slice(pem).map_err(|_| NotAKey)? {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
            key => RsaKeyPair::from_pkcs8(key.secret_der()),
        };
        key.map(Self).map_err(|_| NotAKey)
    }

    /// The half that verifies.
    pub fn public(&self) -> PublicKey {
        let key = self.0.public_key();
        let n = BASE64.encode(key.modulus().big_endian_without_leading_zero());
        let e = BASE64.encode(key.exponent().big_endian_without_leading_zero());
        PublicKey {
            kid: digest(&n)[..16].to_owned(),
            kty: "RSA".into(),
            alg: "RS256".into(),
            r#use: "sig".into(),
            n,
            e,
        }
    }

    /// A JWT of `claims`.
    pub fn sign(&self, claims: &Value) -> String {
        let header = json!({"alg": "RS256", "typ": "JWT", "kid": self.public().kid});
        let signed = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.0.public_modulus_len()];
        self.0
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .expect("the signature is as long as the key");
        format!("{signed}.{}", BASE64.encode(signature))
    }
}
