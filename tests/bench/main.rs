//! `cargo xtask bench`: times the release binaries with default settings, each against a floor from the same run.
#![expect(clippy::unwrap_used, clippy::print_stdout, reason = "a report, in which a panic is the failure")]

mod calls;
mod connection;
mod fleet;
mod hooks;
mod repos;
mod search;
mod streams;
mod timing;

const SECTIONS: [(&str, fn()); 9] = [
    ("calls", calls::run),
    ("hooks", hooks::hooks),
    ("mcp", hooks::mcp),
    ("streams", streams::run),
    ("masking", repos::masking),
    ("clones", repos::clones),
    ("search", search::run),
    ("queue", fleet::queue),
    ("controller", fleet::controller),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let names = SECTIONS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the sections are {names:?}");
    for (name, run) in SECTIONS
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        println!(
            "\n## {name}\n\n| Work | p50 ms | p99 ms | Floor | p50 ms | Ratio |\n|---|--:|--:|---|--:|--:|"
        );
        run();
    }
}
