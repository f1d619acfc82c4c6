//! A queue's history: its depth as bars, and its oldest wait as a line.

use std::time::Duration;

use maud::{Markup, html};
use paddock_hub::{Period, QueuePeak};

use super::{count, span};

/// The drawing's own units. The stylesheet stretches it to fit.
const HEIGHT: i64 = 100;
const STEP_WIDTH: usize = 10;

pub(crate) fn chart(history: &[QueuePeak], period: Period) -> Markup {
    let deepest = history.iter().map(|peak| peak.depth).max().unwrap_or(0);
    let longest = history.iter().map(|peak| peak.wait_ms).max().unwrap_or(0);
    let wait = |milliseconds: i64| span(Duration::from_millis(milliseconds.unsigned_abs()));
    let line = history.iter().enumerate().map(|(step, peak)| {
        format!("{},{}", step * STEP_WIDTH + STEP_WIDTH / 2, HEIGHT - scaled(peak.wait_ms, longest))
    });
    let length = span(period.length());
    let description = match deepest {
        0 => format!("No queue in the last {length}"),
        _ => format!("In the last {length}, up to {} waited, for up to {}", count(deepest), wait(longest)),
    };
    html! {
        figure.chart {
            figcaption {
                span.depth { "Queue depth" @if deepest > 0 { ", peak " b { (count(deepest)) } } }
                span.wait { "Oldest wait" @if deepest > 0 { ", peak " b { (wait(longest)) } } }
            }
            div.plot {
                svg role="img" aria-label=(description) preserveAspectRatio="none" viewBox={ "0 0 " (history.len() * STEP_WIDTH) " " (HEIGHT) } {
                    @for (step, peak) in history.iter().enumerate().filter(|(_, peak)| peak.depth > 0) {
                        @let height = scaled(peak.depth, deepest).max(2);
                        rect x=(step * STEP_WIDTH + 1) y=(HEIGHT - height) width=(STEP_WIDTH - 2) height=(height) {
                            title { (count(peak.depth)) " waiting, the oldest for " (wait(peak.wait_ms)) }
                        }
                    }
                    @if deepest > 0 { polyline points=(line.collect::<Vec<_>>().join(" ")) {} }
                }
                @if deepest == 0 { span.hint aria-hidden="true" { (description) } }
            }
            div.axis aria-hidden="true" { span { (length) " ago" } span { (span(period.length() / 2)) " ago" } span { "now" } }
        }
    }
}

fn scaled(value: i64, highest: i64) -> i64 {
    value * HEIGHT / highest.max(1)
}
