//! The `word_count` tool.

use paddock_protocol::tools::ToolInput;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Call, CallError, ErrorCode, Tool};

/// Counts the words in a text file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WordCount {
    /// Absolute, or relative to the first root.
    path: String,
}

#[derive(Serialize)]
pub(crate) struct Counted {
    words: usize,
}

impl ToolInput for WordCount {
    const NAME: &str = "word_count";
    type Output = Counted;
}

pub(crate) struct WordCountTool;

impl Tool for WordCountTool {
    type Input = WordCount;

    async fn run(&self, input: WordCount, call: &Call) -> Result<Counted, CallError> {
        // No path is checked here: the kernel refuses whatever the sandbox does not allow.
        let text = tokio::fs::read_to_string(call.resolve(&input.path)).await;
        let text = text.map_err(|error| {
            CallError::new(ErrorCode::NotFound, format!("could not read `{}`: {error}", input.path))
        })?;
        Ok(Counted { words: text.split_whitespace().count() })
    }
}
