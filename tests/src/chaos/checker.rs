//! Judging a trial by its side effects and the API alone.

use std::collections::HashMap;

use reqwest::Method;
use serde_json::Value;

use super::caller::{Caller, History, LINES, Made};
use crate::text;

/// Every result that was given is still there, and each output is whole.
pub(super) fn check_records(caller: &Caller, histories: &[History]) -> Vec<String> {
    let (mut violations, whole) =
        (Vec::new(), (1..=LINES).map(|line| line.to_string() + "\n").collect::<String>());
    for History { agent, calls } in histories {
        let (mut stored, mut cursor) = (HashMap::new(), Some(String::new()));
        while let Some(at) = cursor {
            let (_, page) = caller.insist(
                &Method::GET,
                &format!("/v1/agents/{agent}/calls?limit=100&cursor={at}"),
                &Value::Null,
            );
            stored.extend(
                page["items"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|call| (text(&call["callId"]).to_owned(), call.clone())),
            );
            cursor = page["nextCursor"].as_str().map(str::to_owned);
        }
        for call @ Made { number, record, followed, .. } in calls {
            if stored.get(text(&record["callId"])) != Some(record) {
                violations.push(format!(
                    "call {number} was answered as {}, which the hub has lost or changed",
                    call.status()
                ));
            }
            let is_completed = call.status() == "completed";
            let is_right = match followed {
                Some((bytes, true)) if is_completed => bytes == whole.as_bytes(),
                Some((bytes, _)) => whole.as_bytes().starts_with(bytes),
                None => {
                    !is_completed || number % 20 == 1 || record["result"]["stdout"] == format!("{number}\n")
                }
            };
            violations
                .extend((!is_right).then(|| format!("the output of call {number} has a gap or a repeat")));
        }
    }
    violations
}

/// Each call has run as often as its status says, and no agent has gone back to a seat that it had left.
pub(super) fn check_effects(effects: &str, histories: &[History]) -> Vec<String> {
    let (mut violations, mut steps, mut seats) =
        (Vec::new(), HashMap::<_, usize>::new(), HashMap::<_, Vec<_>>::new());
    for line in effects.lines() {
        let words: Vec<_> = line.split(' ').collect();
        *steps.entry((words[0], words[1].parse::<usize>().unwrap())).or_default() += 1;
        // A seat that is being torn down may have lost its home already.
        let Some(seat) = words.get(3) else { continue };
        let had = seats.entry(words[2]).or_default();
        if had.last() != Some(seat) {
            violations.extend(
                had.contains(seat)
                    .then(|| format!("agent {} ran in two seats at once, at call {}", words[2], words[1])),
            );
            had.push(seat);
        }
    }
    for call in histories.iter().flat_map(|history| &history.calls) {
        let [began, ended] =
            ["begin", "end"].map(|step| steps.get(&(step, call.number)).copied().unwrap_or(0));
        let fault = match call.status() {
            _ if began > 1 => format!("ran {began} times"),
            "completed" if ended != 1 => format!("is completed, but did not run to its end: {}", call.record),
            "failed" if began == 1 => format!("ran, but is failed: {}", call.record),
            _ => continue,
        };
        violations.push(format!("call {} {fault}", call.number));
    }
    violations
}
