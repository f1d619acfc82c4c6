//! JSON files that people write by hand.

use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use serde_json::{Map, Number, Value};

use crate::Invalid;

/// Reads a file that may have a byte order mark, comments and trailing commas. An empty one reads as `{}`.
///
/// Nothing that was written is lost: a repeated key adds to its list or object, and a number that would change
/// its spelling, such as `3.10`, becomes a string.
pub fn parse(bytes: &[u8]) -> Result<Value, Invalid> {
    let (text, _, is_lossy) = encoding_rs::UTF_8.decode(bytes);
    if is_lossy {
        return Err(Invalid("it is not UTF-8; save it as that".into()));
    }
    // Loose quoting leaves no doubt about what is meant. These two would.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_hexadecimal_numbers: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(&text, &CollectOptions::default(), &options)
        .map_err(|error| Invalid(format!("malformed JSON: {error}")))?;
    Ok(parsed.value.map_or_else(|| Value::Object(Map::new()), convert))
}

/// A string, number or boolean, as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A boolean, with or without quotes.
pub(crate) fn flag(value: &Value) -> Option<bool> {
    scalar(value)?.trim().to_lowercase().parse().ok()
}

/// A positive number, with or without quotes.
pub(crate) fn positive(value: &Value) -> Option<f64> {
    scalar(value)?.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

/// Whether an entry says that it is switched off.
pub(crate) fn is_disabled(entry: &Value) -> bool {
    flag(&entry["enabled"]) == Some(false) || flag(&entry["disabled"]) == Some(true)
}

/// A list's items, or anything else as a list of one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn convert(value: ast::Value<'_>) -> Value {
    match value {
        ast::Value::StringLit(text) => text.value.into(),
        ast::Value::NumberLit(literal) => {
            let exact =
                literal.value.parse().ok().filter(|number: &Number| number.to_string() == literal.value);
            exact.map_or_else(|| literal.value.into(), Value::Number)
        }
        ast::Value::BooleanLit(flag) => flag.value.into(),
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::Array(array) => array.elements.into_iter().map(convert).collect(),
        ast::Value::Object(object) => {
            let mut fields = Map::new();
            for property in object.properties {
                add(&mut fields, property.name.into_string(), convert(property.value));
            }
            Value::Object(fields)
        }
    }
}

fn add(fields: &mut Map<String, Value>, name: String, value: Value) {
    match (fields.entry(name).or_insert(Value::Null), value) {
        (Value::Array(earlier), Value::Array(more)) => earlier.extend(more),
        (Value::Object(earlier), Value::Object(more)) => {
            more.into_iter().for_each(|(name, value)| add(earlier, name, value));
        }
        (slot, value) => *slot = value,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::parse;

    #[test]
    fn nothing_that_was_written_is_lost() {
        let text =
            "\u{feff}{\r\n// why\n\"a\": [1], \"a\": [2,], \"b\": {\"c\": 3.10}, \"b\": {\"d\": 0.5},}";
        assert_eq!(parse(text.as_bytes()), Ok(json!({"a": [1, 2], "b": {"c": "3.10", "d": 0.5}})));
    }

    #[test]
    fn a_file_that_is_cut_off_names_the_place() {
        let error = parse(b"{\n\"a\": {\"b\": ").map_err(|error| error.to_string());
        assert!(error.is_err_and(|error| error.contains("line 2")));
    }
}
