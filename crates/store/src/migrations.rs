//! Brings a store's schema up to date.

use crate::{Durability, Store, StoreError};

/// A store's format is how many of these it has had. Never edit one that was released.
const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001.sql")];

pub(crate) async fn apply(store: Store) -> Result<Store, StoreError> {
    let mut write = store.begin().await?;
    write.define("CREATE TABLE IF NOT EXISTS migrations (format BIGINT PRIMARY KEY)").await?;
    let found =
        write.scalar::<Option<i64>>("SELECT MAX(format) FROM migrations", &[]).await?.flatten().unwrap_or(0);
    let missing = usize::try_from(found).ok().and_then(|had| MIGRATIONS.get(had..));
    let missing = missing.ok_or(StoreError::TooNew { found, known: MIGRATIONS.len() })?;
    if missing.is_empty() {
        drop(write);
        return Ok(store);
    }
    for (format, migration) in (found + 1..).zip(missing) {
        write.define(migration).await?;
        write.execute("INSERT INTO migrations (format) VALUES ($1)", &[&format]).await?;
    }
    write.commit(Durability::Disk).await?.synced().await?;
    Ok(store)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_store_from_a_later_version_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("hub.db");
        let mut write = Store::sqlite(&path).await.unwrap().begin().await.unwrap();
        write.execute("INSERT INTO migrations (format) VALUES (99)", &[]).await.unwrap();
        write.commit(Durability::Disk).await.unwrap().synced().await.unwrap();

        assert!(matches!(Store::sqlite(&path).await, Err(StoreError::TooNew { found: 99, .. })));
    }
}
