//! How git and `gh` get their logins: they ask the worker each time, which so learns every password in time to mask it.

pub(crate) mod helper;
pub(crate) mod operator;
mod tokens;

pub(crate) use tokens::Tokens;
