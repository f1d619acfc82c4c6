//! The `glob` tool.

use paddock_protocol::tools::{DEFAULT_SEARCH_LIMIT, Glob, Paths};

use super::collector::{Collector, Size};
use super::{Filter, walk};
use crate::files::{Target, blocking};
use crate::{Call, Result, Tool};

pub(crate) struct GlobTool;

impl Tool for GlobTool {
    type Input = Glob;

    async fn run(&self, input: Glob, call: &Call) -> Result<Paths> {
        let target = Target::new(call, input.path.as_deref().unwrap_or("."))?;
        blocking(move || {
            let found = Collector::new(input.limit.unwrap_or(DEFAULT_SEARCH_LIMIT));
            let filter = Filter { field: "pattern", glob: &input.pattern, base: &target.path };
            walk(&target, Some(filter), || {
                |path| {
                    let path = target.call.display(path);
                    let size = Size { count: 1, bytes: path.len() };
                    found.add(path, size, ());
                    Ok(())
                }
            })?;
            let (files, truncated) = found.finish();
            let mut paths: Vec<_> = files.map(|(path, ())| path).collect();
            paths.truncate(paths.len() - usize::from(truncated));
            Ok(Paths { paths, truncated })
        })
        .await
    }
}
