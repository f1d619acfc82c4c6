//! The way from a replica to the leader: TLS, with each end known to the other only through the store.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use paddock_credentials::{digest, new_key_secret};
use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::Replica;

const NAME: &str = "leader.invalid";
const TIMEOUT: Duration = Duration::from_secs(2);
const WELCOME: u8 = b'!';

/// Made afresh by each process.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub(crate) certificate: String,
    pub(crate) private_key: String,
    pub(crate) ticket: String,
    id: u64,
}

impl Credentials {
    pub(crate) fn generate() -> Self {
        let made = rcgen::generate_simple_self_signed([NAME.to_owned()]).expect("the system has randomness");
        Self {
            certificate: made.cert.pem(),
            private_key: made.signing_key.serialize_pem(),
            ticket: digest(new_key_secret().expose_secret()),
            id: rand::random(),
        }
    }
}

/// What a replica says of itself on each connection to the leader.
#[derive(Clone, Copy, Debug)]
pub struct Guest {
    /// The same for all of its connections.
    pub id: u64,
    /// It is stopping, so all of them are to be wound down.
    pub is_leaving: bool,
}

impl Replica {
    /// The PEM certificate and key with which to serve TLS at its address.
    pub fn identity(&self) -> (&str, &str) {
        (&self.credentials.certificate, &self.credentials.private_key)
    }

    /// Lets a connection to that address in, if it is another replica's. What follows on it is a client's.
    pub async fn welcome(&self, connection: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<Guest> {
        let mut ticket = vec![0; self.credentials.ticket.len()];
        timeout(TIMEOUT, connection.read_exact(&mut ticket)).await??;
        verify_slices_are_equal(&ticket, self.credentials.ticket.as_bytes())
            .map_err(|_| io::ErrorKind::PermissionDenied)?;
        let guest = Guest { id: connection.read_u64().await?, is_leaving: connection.read_u8().await? != 0 };
        connection.write_u8(WELCOME).await?;
        connection.flush().await.map(|()| guest)
    }

    /// A connection that the leader serves as a client's, and a future that completes when it no longer leads.
    ///
    /// Nothing of the client's has been sent if this fails.
    pub async fn dial_leader(
        &self,
        is_leaving: bool,
    ) -> io::Result<(TlsStream<TcpStream>, impl Future<Output = ()> + use<>)> {
        let mut news = self.leader.subscribe();
        let leader = news.borrow().clone().ok_or(io::ErrorKind::NotConnected)?;
        let (address, mut roots) =
            (leader.address.ok_or(io::ErrorKind::NotConnected)?, RootCertStore::empty());
        roots
            .add(CertificateDer::from_pem_slice(leader.certificate.as_bytes()).map_err(io::Error::other)?)
            .map_err(io::Error::other)?;
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions();
        let connector = TlsConnector::from(Arc::new(
            config.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth(),
        ));
        let dial = async {
            let socket = TcpStream::connect(&address).await?;
            socket.set_nodelay(true)?;
            let mut stream = connector.connect(NAME.try_into().map_err(io::Error::other)?, socket).await?;
            let id = self.credentials.id.to_be_bytes();
            stream.write_all(&[leader.ticket.as_bytes(), &id, &[is_leaving.into()]].concat()).await?;
            stream.flush().await?;
            stream.read_u8().await.map(|_| stream)
        };
        let stream =
            timeout(TIMEOUT, dial).await?.map_err(|error| io::Error::other(format!("{address}: {error}")))?;
        Ok((stream, async move {
            drop(news.wait_for(|now| now.as_ref().is_none_or(|now| now.term != leader.term)).await);
        }))
    }
}
