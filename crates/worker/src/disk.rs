//! Whether the volumes that seats write to have room.

use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};

use crate::plan::Plan;

/// A volume is full with less than this left, or less than a hundredth if it is small.
const LEAST_BYTES: u128 = 64 << 20;

/// Says which volume is full, if one is.
pub(crate) fn shortage(plan: &Plan) -> Option<String> {
    let mut places = plan.config.roots.iter().chain(&plan.clone_dir).chain([&plan.config.data_dir]);
    let full = places.find(|place| is_full(place))?;
    Some(format!(
        "the disk of `{}` is full; the worker takes no new agent until there is room",
        full.display()
    ))
}

fn is_full(place: &Path) -> bool {
    statvfs(place).is_ok_and(|volume| {
        let bytes = |blocks| u128::from(blocks) * u128::from(volume.fragment_size());
        let lacks_bytes = bytes(volume.blocks_available()) < LEAST_BYTES.min(bytes(volume.blocks()) / 100);
        // Some file systems count no inodes at all.
        let lacks_inodes = volume.files() > 0 && volume.files_available() == 0;
        (lacks_bytes || lacks_inodes) && !volume.flags().contains(FsFlags::ST_RDONLY)
    })
}
