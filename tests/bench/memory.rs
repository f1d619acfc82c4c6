//! What a process and all below it hold.

use std::fs;

use nix::unistd::Pid;

#[derive(Clone, Copy, Default)]
pub(crate) struct Memory {
    /// In KiB, with a page that several processes share split among them.
    pub(crate) proportional: f64,
    /// In KiB, with such a page counted for each.
    pub(crate) resident: f64,
    pub(crate) processes: usize,
}

impl Memory {
    pub(crate) fn of(pid: Pid) -> Self {
        let totals = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))
            .expect("Paddock's processes hide their memory from all but root, so this section needs root");
        let kibibytes = |name| {
            totals
                .lines()
                .find_map(|line| line.strip_prefix(name)?.trim_end_matches("kB").trim().parse().ok())
        };
        let own = Self {
            proportional: kibibytes("Pss:").unwrap(),
            resident: kibibytes("Rss:").unwrap(),
            processes: 1,
        };
        let children: String = (fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten())
            .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
            .collect();
        let below = children.split_whitespace().map(|child| Self::of(Pid::from_raw(child.parse().unwrap())));
        below.fold(own, |sum, child| Self {
            proportional: sum.proportional + child.proportional,
            resident: sum.resident + child.resident,
            processes: sum.processes + child.processes,
        })
    }
}
