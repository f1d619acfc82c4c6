//! Running the scripts of `tests/node`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::{Run, Stage, repository, require};

impl Stage {
    /// Checks a script's types against the packages in `modules`, and gives the command that runs it.
    pub fn typescript(&self, name: &str, modules: &Path) -> Command {
        symlink(modules, self.path("outside/node_modules")).unwrap();
        fs::copy(repository().join("tests/node").join(name), self.path("outside/script.mts")).unwrap();
        let flags = "--strict --skipLibCheck --module nodenext --target es2022 --types node script.mts";
        self.command(require("tsc")).args(flags.split(' ')).current_dir(self.path("outside")).succeed();
        let mut node = self.command("timeout");
        node.args(["240", "node", &self.at("outside/script.mjs")]);
        node
    }
}
