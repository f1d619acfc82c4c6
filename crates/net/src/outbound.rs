//! Servers that someone other than the operator has named.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use reqwest::dns::{Name, Resolve, Resolving};
use reqwest::{NoProxy, Proxy};
use tokio::net::lookup_host;
use url::{Host, Url};

use crate::{EndpointError, Route};

/// Which addresses a client may connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// Whatever this machine can.
    Anywhere,
    /// Neither this machine nor its private networks.
    Public,
}

/// A URL leads where its client may not go.
#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is on the hub's loopback or private network, which only a server that an admin has added may be"
)]
pub struct OutOfReach(String);

/// A client for any server within its reach. It follows no redirect.
#[derive(Clone)]
pub struct Outbound {
    http: reqwest::Client,
    reach: Reach,
    has_proxy: bool,
}

impl Outbound {
    /// Sets the client up. It connects to nothing yet.
    pub fn new(route: &Route, reach: Reach) -> Result<Self, EndpointError> {
        let except =
            format!("localhost,127.0.0.0/8,::1,{}", route.proxies.except.as_deref().unwrap_or_default());
        let mut builder = route.builder(true)?;
        let mut proxies = Vec::new();
        for (url, scheme) in
            [(&route.proxies.http, Proxy::http as fn(_) -> _), (&route.proxies.https, Proxy::https)]
        {
            let Some(url) = url else { continue };
            let proxy: Proxy = scheme(url).map_err(|error| EndpointError::Client(error.without_url()))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&except)));
            let host = Url::parse(&format!("http://{}", url.rsplit("://").next().unwrap_or(url))).ok();
            proxies.extend(host.as_ref().and_then(Url::host_str).map(str::to_owned));
        }
        let has_proxy = !proxies.is_empty();
        if reach == Reach::Public {
            builder = builder.dns_resolver(Arc::new(PublicOnly { proxies }));
        }
        Ok(Self { http: builder.build().map_err(EndpointError::Client)?, reach, has_proxy })
    }

    /// The client, if `url` is within its reach. Each connection looks the name up and judges it again.
    pub async fn client_for(&self, url: &Url) -> io::Result<&reqwest::Client> {
        if let Some(host) = url.host().filter(|_| self.reach == Reach::Public) {
            self.reach.check(url).map_err(io::Error::other)?;
            // A proxy does its own lookup, which the resolver would never see.
            if let (Host::Domain(name), true) = (host, self.has_proxy) {
                public_addresses(name).await?;
            }
        }
        Ok(&self.http)
    }
}

impl Reach {
    /// Refuses a URL that is out of reach on the face of it, with no lookup.
    pub fn check(self, url: &Url) -> Result<(), OutOfReach> {
        let is_within = match url.host() {
            _ if self == Self::Anywhere => true,
            Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() != Some("localhost"),
            Some(Host::Ipv4(address)) => is_public(address.into()),
            Some(Host::Ipv6(address)) => is_public(address.into()),
            None => false,
        };
        if is_within { Ok(()) } else { Err(OutOfReach(url.host_str().unwrap_or_default().to_owned())) }
    }
}

/// Resolves the operator's proxies, and otherwise only public names.
struct PublicOnly {
    proxies: Vec<String>,
}

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        let is_proxy = self.proxies.iter().any(|proxy| proxy == name.as_str());
        Box::pin(async move {
            let found = if is_proxy {
                lookup_host((name.as_str(), 0)).await?.collect()
            } else {
                public_addresses(name.as_str()).await?
            };
            Ok(Box::new(found.into_iter()) as _)
        })
    }
}

async fn public_addresses(name: &str) -> io::Result<Vec<std::net::SocketAddr>> {
    let found: Vec<_> = lookup_host((name, 0)).await?.collect();
    if found.iter().all(|address| is_public(address.ip())) {
        Ok(found)
    } else {
        Err(io::Error::other(OutOfReach(name.to_owned())))
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(address) => match (embedded(address), address.segments()) {
            (Some(inner), _) => is_public(inner.into()),
            // Global unicast, less Teredo.
            (None, [first, second, ..]) => {
                (0x2000..0x4000).contains(&first) && (first, second) != (0x2001, 0)
            }
        },
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Reach;

    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let is_public = |host: &str| {
            url::Url::parse(&format!("http://{host}/")).is_ok_and(|url| Reach::Public.check(&url).is_ok())
        };
        for host in [
            "127.1",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "LOCALHOST.",
            "a.localhost",
            "10.1.2.3",
            "172.31.0.1",
            "192.168.0.1",
            "100.64.0.1",
            "169.254.1.1",
            "[::1]",
            "[::]",
            "[::ffff:10.0.0.1]",
            "[64:ff9b::a00:1]",
            "[fd00::1]",
            "[fe80::1]",
        ] {
            assert!(!is_public(host), "{host}");
        }
        assert_eq!(["example.com", "203.0.113.7", "172.32.0.1", "[2001:db8::1]"].map(is_public), [true; 4]);
    }
}
