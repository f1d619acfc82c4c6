//! The pieces that pages are made of.

mod call;
mod chart;
mod layout;
mod parts;
mod text;

pub(crate) use call::{call_card, decision};
pub(crate) use chart::chart;
pub(crate) use layout::{Page, Section, lone_page};
pub(crate) use parts::{Tone, badge, chips, command, empty, notice, outcome, pager, table, tabs};
pub(crate) use text::{ago, count, exact, moment, plain, prose, sentence, span, words};
