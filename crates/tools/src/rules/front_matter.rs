//! The head of a rule. It looks like YAML, but nearly half of real ones are not, so it is read line by line.

use paddock_protocol::tools::Rule;

/// A rule with no path yet, and whatever in its head could not be understood.
pub(super) fn parse(text: &str) -> (Rule, Vec<String>) {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut rule, mut problems, mut body) = (Rule::default(), Vec::new(), text.as_str());
    while let Some(opened) =
        body.trim_start().split_once('\n').filter(|(first, _)| is_fence(first)).map(|(_, rest)| rest)
    {
        let (head, rest) = split_at_fence(opened);
        let fields = fields(head);
        // A body may open with a horizontal rule.
        if body.len() != text.len() && !fields.iter().any(|(key, _)| KEYS.contains(&key.as_str())) {
            break;
        }
        if rest.is_none() {
            problems.push(
                "its front matter has no closing `---`, so all of the file is also taken as its text"
                    .to_owned(),
            );
        }
        for (key, lines) in fields {
            problems.extend(apply(&mut rule, &key, &lines).err());
        }
        let Some(rest) = rest else { break };
        body = rest;
    }
    body.trim_start_matches('\n').clone_into(&mut rule.content);
    (rule, problems)
}

const KEYS: [&str; 4] = ["description", "globs", "glob", "alwaysapply"];

fn is_fence(line: &str) -> bool {
    line.trim() == "---"
}

fn split_at_fence(text: &str) -> (&str, Option<&str>) {
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if is_fence(line) {
            return (&text[..start], Some(&text[start + line.len()..]));
        }
        start += line.len();
    }
    (text, None)
}

/// Each key in lower case without separators, with its value's lines.
fn fields(head: &str) -> Vec<(String, Vec<&str>)> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines = head.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let margin = lines.clone().next().map_or(0, indent);
    let mut fields: Vec<(String, Vec<&str>)> = Vec::new();
    for line in lines {
        let is_key = |key: &str| {
            key.starts_with(char::is_alphabetic)
                && key.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
        };
        let field = line.split_once(':').map(|(key, value)| (key.trim().trim_matches(['"', '\'']), value));
        match (field.filter(|(key, _)| indent(line) <= margin && is_key(key)), fields.last_mut()) {
            (Some((key, value)), _) => {
                fields.push((key.replace(['_', '-'], "").to_lowercase(), vec![value.trim()]));
            }
            (None, Some((_, lines))) => lines.push(line.trim()),
            (None, None) => {}
        }
    }
    fields
}

fn apply(rule: &mut Rule, key: &str, lines: &[&str]) -> Result<(), String> {
    match key {
        "description" => {
            rule.description = Some(text(lines)).filter(|text| !text.is_empty()).or(rule.description.take());
        }
        "globs" | "glob" => {
            let globs: Vec<_> =
                lines.iter().flat_map(|line| globs(line, lines[0].starts_with('['))).collect();
            if !globs.is_empty() {
                rule.globs = globs;
            }
        }
        "alwaysapply" => match text(lines).to_lowercase().as_str() {
            "true" | "yes" | "on" => rule.always_apply = true,
            "false" | "no" | "off" | "" => {}
            _ => return Err("its `alwaysApply` is neither true nor false, and is taken as false".into()),
        },
        _ => {}
    }
    Ok(())
}

fn text(lines: &[&str]) -> String {
    match lines {
        [style, rest @ ..] if is_block_style(style) => {
            rest.join(if style.starts_with('|') { "\n" } else { " " })
        }
        _ => {
            let joined = lines.join(" ");
            let value = without_comment(joined.trim());
            match (unquoted(value), value.chars().next()) {
                (inner, Some('"')) => inner.replace("\\\"", "\""),
                (inner, Some('\'')) => inner.replace("''", "'"),
                ("null" | "~", _) => String::new(),
                (inner, _) => inner.to_owned(),
            }
        }
    }
}

fn is_block_style(value: &str) -> bool {
    matches!(without_comment(value), "|" | "|-" | "|+" | ">" | ">-" | ">+")
}

fn globs(line: &str, is_bracketed: bool) -> Vec<String> {
    let line = without_comment(line.strip_prefix("- ").unwrap_or(line).trim());
    let count = |text: &str, bracket| text.matches(bracket).count();
    let mut list = line;
    // Brackets also belong to globs, such as `[id]/page.tsx` and `*.[ch]`.
    if is_bracketed {
        list = match line.strip_prefix('[') {
            Some(rest) if rest.ends_with(']') => &rest[..rest.len() - 1],
            Some(rest) if count(line, '[') > count(line, ']') => rest,
            _ if count(line, ']') > count(line, '[') => line.strip_suffix(']').unwrap_or(line),
            _ => line,
        };
    }
    let mut depth = 0u32;
    let globs = list.split(|letter| {
        depth = match letter {
            '{' => depth + 1,
            '}' => depth.saturating_sub(1),
            _ => depth,
        };
        letter == ',' && depth == 0
    });
    let globs = globs.map(|glob| glob.trim().trim_matches(QUOTES).trim());
    globs
        .filter(|glob| !matches!(*glob, "" | "-" | "null" | "~") && !is_block_style(glob))
        .map(str::to_owned)
        .collect()
}

const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];

fn unquoted(value: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

/// A `#` after a space starts a comment, unless the value opens with a quote that is still open there.
fn without_comment(value: &str) -> &str {
    let quote = value.trim_start_matches('[').chars().next().filter(|first| matches!(first, '"' | '\''));
    let starts_comment = |(at, _): &(usize, &str)| {
        let before = &value[..*at];
        (before.is_empty() || before.ends_with(char::is_whitespace))
            && quote.is_none_or(|quote| before.trim_end().ends_with([quote, ']', ',']))
    };
    value.match_indices('#').take(64).find(starts_comment).map_or(value, |(at, _)| value[..at].trim_end())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parse;

    #[test]
    fn every_form_of_globs_gives_the_same_list() {
        for globs in [
            "globs: *.{ts,tsx},my docs/*.[ch]",
            "Globs:  *.{ts,tsx}, my docs/*.[ch] # both",
            "glob: \"*.{ts,tsx}, my docs/*.[ch]\"",
            "globs: \"*.{ts,tsx}\", 'my docs/*.[ch]'",
            "globs: [\"*.{ts,tsx}\", \"my docs/*.[ch]\",] # both",
            "globs: [*.{ts,tsx}, my docs/*.[ch]]",
            "globs: [\n  \"*.{ts,tsx}\",\n  \"my docs/*.[ch]\"\n]",
            "globs:\n  - \"*.{ts,tsx}\" # code\n  - my docs/*.[ch]",
            "globs:\n- *.{ts,tsx}\n- my docs/*.[ch]",
            "globs:\n---\n---\nglobs: *.{ts,tsx},my docs/*.[ch]",
        ] {
            let (rule, problems) = parse(&format!("---\n{globs}\nname: x\n---\nBody\n"));
            assert_eq!(
                (rule.globs, &*rule.content, problems.len()),
                (vec!["*.{ts,tsx}".into(), "my docs/*.[ch]".into()], "Body\n", 0),
                "{globs}"
            );
        }
        assert_eq!(parse("---\nglobs: [id]/*.tsx\n---\n").0.globs, ["[id]/*.tsx"]);
        assert!(parse("---\nglobs: []\nglob:\n---\n").0.globs.is_empty());
    }

    #[test]
    fn every_form_of_the_head_gives_the_same_rule() {
        let clean = parse("---\ndescription: \"Note: it's C#\"\nalwaysApply: true\n---\nBody\n---\nMore\n");
        assert_eq!((clean.0.description.as_deref(), clean.0.always_apply), (Some("Note: it's C#"), true));
        for head in [
            "---\ndescription: Note: it's C# # why\nalwaysApply: true # why\n---",
            "\n \n--- \nDescription: 'Note: it''s C#'\nalways_apply: \"True\"\n---\n",
            "---\ndescription: >-\n  Note: it's\n  C#\nalwaysApply: true\n---",
            "---\ndescription:\nalwaysApply: true\n---\n\n---\ndescription: Note: it's C#\nalwaysApply: false\n---",
        ] {
            let text = format!("{head}\nBody\n---\nMore\n");
            assert_eq!(
                [parse(&text), parse(&text.replace('\n', "\r\n"))],
                [clean.clone(), clean.clone()],
                "{head}"
            );
        }
    }

    #[test]
    fn a_body_is_never_taken_for_a_head() {
        for body in ["", "No head\n", "---\nWarning: text\n---\nMore"] {
            assert_eq!(parse(&format!("---\ndescription: x\n---\n{body}")).0.content, body);
        }
        let (rule, problems) = parse("---\nalwaysApply: true\nBody");
        assert!(rule.content.ends_with("Body") && problems[0].contains("no closing"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_body_survives_any_head(head in r#"((globs|description|alwaysApply|x):[ a*é"'#,\[\]{}|>-]{0,12}\n){0,4}"#) {
            prop_assert_eq!(parse(&format!("---\n{head}---\nBody")).0.content, "Body");
        }
    }

    #[test]
    fn no_input_makes_it_panic_or_crawl() {
        let samples = [
            "---\ndescription: >-\n  é # b\nglobs: [\"*.{a,b}\", 'c']\nalwaysApply: true\n---\nBody",
            "---\r\nglobs:\r\n  - a, b\r\n---",
        ];
        paddock_fuzz::text(&samples, super::parse);
    }
}
