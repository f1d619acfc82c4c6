//! A worker whose agents can query a database without ever seeing its password.

use std::env;

use paddock_worker::tools::{Call, CallError, Setting, Tool, ToolInput};
use paddock_worker::{Config, Credential, Endpoint, Registry, Route, Worker};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// Runs one SELECT on the team's database, and returns up to 1000 rows.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Query {
    /// The statement, without a closing semicolon.
    query: String,
}

impl ToolInput for Query {
    const NAME: &str = "sql";
    type Output = Value;
}

struct Sql;

impl Tool for Sql {
    type Input = Query;
    // Read from PADDOCK_TOOL_SQL_URL. Its database role decides what agents may do.
    const SETTINGS: &[Setting] = &[Setting::secret("url").required()];

    async fn run(&self, input: Query, call: &Call) -> Result<Value, CallError> {
        let failed = |error: sqlx::Error| CallError::tool(error.to_string());
        let mut connection =
            PgConnection::connect(call.setting("url").unwrap_or_default()).await.map_err(failed)?;
        let sql = format!(
            "SELECT COALESCE(json_agg(q), '[]')::text FROM (SELECT * FROM ({}) s LIMIT 1000) q",
            input.query
        );
        let rows: String =
            sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut connection).await.map_err(failed)?;
        let rows: Value = serde_json::from_str(&rows).map_err(|error| CallError::tool(error.to_string()))?;
        Ok(json!({ "rows": rows }))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let registry = Registry::built_in().with(Sql);
    paddock_worker::enter(&registry);

    let hub = Endpoint::new(&env::var("CURSOR_API_ENDPOINT")?, &Route::default())?;
    let key = Credential::Key(env::var("CURSOR_API_KEY")?.into());
    let data_dir = env::args().nth(1).ok_or("usage: postgres-worker DATA_DIR")?;
    let mut config = Config::new(hub, key, ".".into(), data_dir.into());
    config.environment = env::vars_os().collect();

    let stop = async { _ = tokio::signal::ctrl_c().await };
    let serve = async { Worker::new(config, &registry).await?.run(stop).await };
    Ok(tokio::runtime::Runtime::new()?.block_on(serve)?)
}
