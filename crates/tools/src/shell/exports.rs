//! Reads the output of bash's `declare -px`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

/// The variables that a program would be given: not arrays, nor names without a value.
pub(super) fn parse(mut text: &[u8]) -> Option<BTreeMap<OsString, OsString>> {
    let mut variables = BTreeMap::new();
    while !text.is_empty() {
        text = text.strip_prefix(b"declare -")?;
        let flags = until(&mut text, b" ")?;
        text = &text[1..];
        let name = until(&mut text, b"=\n")?;
        let has_value = next(&mut text)? == b'=';
        if has_value {
            let value = rest_of_line(&mut text)?;
            if !flags.iter().any(|flag| b"aA".contains(flag)) {
                variables.insert(OsString::from_vec(name.to_vec()), OsString::from_vec(value));
            }
        }
    }
    Some(variables)
}

fn next(text: &mut &[u8]) -> Option<u8> {
    text.split_off_first().copied()
}

fn until<'a>(text: &mut &'a [u8], stops: &[u8]) -> Option<&'a [u8]> {
    text.split_off(..text.iter().position(|byte| stops.contains(byte))?)
}

/// Unquotes up to the first newline that is outside quotes.
fn rest_of_line(text: &mut &[u8]) -> Option<Vec<u8>> {
    let mut value = Vec::new();
    loop {
        match next(text)? {
            b'\n' => return Some(value),
            b'"' => quoted(text, b'"', next, &mut value)?,
            b'$' if text.first() == Some(&b'\'') => {
                next(text);
                quoted(text, b'\'', c_escape, &mut value)?;
            }
            byte => value.push(byte),
        }
    }
}

fn quoted(
    text: &mut &[u8],
    quote: u8,
    unescape: fn(&mut &[u8]) -> Option<u8>,
    value: &mut Vec<u8>,
) -> Option<()> {
    loop {
        match next(text)? {
            b'\\' => value.push(unescape(text)?),
            byte if byte == quote => return Some(()),
            byte => value.push(byte),
        }
    }
}

fn c_escape(text: &mut &[u8]) -> Option<u8> {
    if text.first()?.is_ascii_digit() {
        return u8::from_str_radix(str::from_utf8(text.split_off(..3)?).ok()?, 8).ok();
    }
    Some(match next(text)? {
        b'a' => 0x07,
        b'b' => 0x08,
        b'E' | b'e' => 0x1b,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        itself => itself,
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    fn value() -> impl Strategy<Value = Vec<u8>> {
        let awkward = prop::sample::select(b"\"'\\$`\n =()a!".to_vec());
        prop_oneof![
            prop::collection::vec(awkward, 0..12),
            prop::collection::vec(1..=255u8, 0..12),
            "[^\0]{0,6}".prop_map(String::into_bytes)
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn any_bytes_come_back_from_a_real_bash(values in prop::collection::vec(value(), 8), locale in "C|C\\.UTF-8") {
            let given: BTreeMap<OsString, _> = values.into_iter().enumerate().map(|(index, value)| (format!("V{index}").into(), OsString::from_vec(value))).collect();
            let script = r#"export UNSET; declare -ax LIST=("$V0" $'\n)'); declare -px"#;
            let output = Command::new("bash").args(["-c", script]).envs(&given).env("LC_ALL", locale).output().unwrap();
            let mut parsed = parse(&output.stdout).unwrap();
            parsed.retain(|name, _| given.contains_key(name) || name == "UNSET" || name == "LIST");
            prop_assert_eq!(parsed, given);
        }
    }
}
