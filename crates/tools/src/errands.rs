//! What the worker has its sandbox do for hooks and MCP servers.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use paddock_protocol::tools::errands::{Content, Export, Peek, Program, Sight, Survey, Surveyed};

use crate::call::failed;
use crate::files::{Target, blocking};
use crate::{Call, Result, Tool, rules};

const MAX_SETTINGS_BYTES: u64 = 1 << 20;
/// How long a program gets between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct ProgramTool;

impl Tool for ProgramTool {
    type Input = Program;
    const HANDLES_CANCEL: bool = true;

    async fn run(&self, program: Program, call: &Call) -> Result<i32> {
        let (mut process, streams) =
            call.seat().shells.start_program(program).await.map_err(failed("start it"))?;
        call.attach(streams).await?;
        let exit_code = tokio::select! {
            exit_code = process.wait() => exit_code,
            () = call.cancelled() => process.end(GRACE).await,
        };
        exit_code.map_err(failed("wait for it"))
    }
}

pub(crate) struct ExportTool;

impl Tool for ExportTool {
    type Input = Export;

    async fn run(&self, Export(variables): Export, call: &Call) -> Result<()> {
        call.seat().shells.export(&variables);
        Ok(())
    }
}

pub(crate) struct PeekTool;

impl Tool for PeekTool {
    type Input = Peek;

    async fn run(&self, peek: Peek, call: &Call) -> Result<Sight> {
        let cwd = call.seat().shells.cwd().to_string_lossy().into_owned();
        if peek.path.is_empty() {
            return Ok(Sight { cwd, ..Sight::default() });
        }
        let target = Target::unchecked(call, &peek.path);
        blocking(move || {
            let paths = target.spellings().iter().map(|path| path.to_string_lossy().into_owned()).collect();
            let file = peek.with_content.then(|| target.open().ok()).flatten();
            Ok(Sight {
                cwd,
                paths,
                content: file
                    .map_or(Ok(Content::Absent), |(file, _)| content(&file))
                    .map_err(|error| target.cannot_read(&error))?,
            })
        })
        .await
    }
}

/// A file's text from where it stands, as `read_file` would decode it.
pub(crate) fn content(file: &File) -> io::Result<Content> {
    Ok(read_text(file, Content::MAX_BYTES)?.map_or(Content::TooLarge, Content::Text))
}

/// Gives nothing for a file that is over `limit`.
pub(crate) fn read_text(file: &File, limit: u64) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    if file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
        return Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()));
    }
    Ok(None)
}

/// The text of a file of settings or rules, or nothing if there is no such file.
pub(crate) fn read_settings(target: &Target) -> Option<Result<String, String>> {
    target.path.symlink_metadata().ok()?;
    let read = || {
        let text =
            read_text(&target.open()?.0, MAX_SETTINGS_BYTES).map_err(|error| target.cannot_read(&error))?;
        text.ok_or_else(|| target.too_large(MAX_SETTINGS_BYTES, "shorten it"))
    };
    Some(read().map_err(|error| error.message))
}

pub(crate) struct SurveyTool;

impl Tool for SurveyTool {
    type Input = Survey;

    async fn run(&self, survey: Survey, call: &Call) -> Result<Surveyed> {
        let call = call.clone();
        blocking(move || {
            let files = survey
                .files
                .into_iter()
                .filter_map(|path| Some((read_settings(&Target::unchecked(&call, &path))?, path)));
            let (instructions, rules) = rules::instructions(&call, survey.quotable.as_deref());
            Ok(Surveyed { files: files.map(|(text, path)| (path, text)).collect(), instructions, rules })
        })
        .await
    }
}
