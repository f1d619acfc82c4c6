//! Having every program in a seat trust the operator's CAs, such as that of a proxy that inspects TLS.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::failed;
use crate::{Config, Result};

/// Most of these replace the system's CAs, so they get a file that has those too.
const VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "npm_config_cafile",
];
const SYSTEM_BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub(super) fn add_authorities(config: &mut Config) -> Result<()> {
    let Some(own) = &config.ca_file else { return Ok(()) };
    let system = SYSTEM_BUNDLES.iter().copied().find(|file| Path::new(file).is_file());
    let others: BTreeSet<_> =
        VARIABLES.iter().filter_map(|name| config.variable(name)).chain(system).collect();
    let mut parts: Vec<_> = others.into_iter().filter_map(|file| fs::read(file).ok()).collect();
    parts.push(fs::read(own).map_err(failed(format!("read `{}`", own.display())))?);
    let bundle =
        keep(&config.data_dir, &parts.join(&b'\n')).map_err(failed("write to the data directory"))?;
    config.environment.extend(VARIABLES.iter().map(|name| (name.into(), bundle.clone().into())));
    Ok(())
}

/// Named by its content and never replaced, because other workers' sandboxes may have it open.
fn keep(dir: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    let (path, mut draft) = (
        dir.join(format!("authorities-{:016x}.pem", hasher.finish())),
        tempfile::NamedTempFile::new_in(dir)?,
    );
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&path).ok();
    path.metadata().map(|_| path)
}
