//! The process table, from `/proc`.

use std::fs;

use nix::unistd::Pid;

pub(crate) struct Status {
    pub(crate) pid: Pid,
    pub(crate) parent: Pid,
    pub(crate) is_zombie: bool,
}

pub(crate) fn pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
}

pub(crate) fn status(pid: Pid) -> Option<Status> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes before the last `)`, and can be any bytes.
    let mut fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_ascii_whitespace();
    let is_zombie = fields.next()? == "Z";
    Some(Status { pid, parent: Pid::from_raw(fields.next()?.parse().ok()?), is_zombie })
}
