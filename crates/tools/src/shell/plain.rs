//! Commands that cannot change a shell's directory or variables. Saving those takes a third of a short command's time.

use std::os::unix::ffi::OsStrExt;

use super::state::State;

/// Bash's own words, but for those that only print or test.
const MAY_CHANGE_STATE: &str = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue
    coproc declare dirs disown do done elif else enable esac eval exec exit export fc fg fi for function getopts hash help
    history if in jobs kill let local logout mapfile popd printf pushd read readarray readonly return select set shift shopt
    source suspend then time times trap type typeset ulimit umask unalias unset until wait while";

/// Whether `command` is one program with literal arguments, in a shell that has been given no code of its own.
pub(super) fn is_plain(command: &str, state: &State) -> bool {
    let is_literal = |byte: u8| byte.is_ascii_alphanumeric() || b" +,-./:=@_".contains(&byte);
    let is_program =
        |word: &str| !word.contains('=') && !MAY_CHANGE_STATE.split_whitespace().any(|own| own == word);
    command.bytes().all(is_literal)
        && command.split_whitespace().next().is_some_and(is_program)
        && !state.variables.keys().any(|name| name.as_bytes().starts_with(b"BASH") || name == "SHELLOPTS")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variables: &[&str]) -> State {
        State { cwd: "/".into(), variables: variables.iter().map(|name| (name.into(), "".into())).collect() }
    }

    #[test]
    fn of_a_real_bashs_words_only_the_harmless_are_plain() {
        let own = std::process::Command::new("bash")
            .args(["-c", "compgen -b; compgen -k"])
            .output()
            .unwrap()
            .stdout;
        let plain: Vec<_> =
            str::from_utf8(&own).unwrap().lines().filter(|word| is_plain(word, &with(&[]))).collect();
        assert_eq!(plain, ["echo", "false", "pwd", "test", "true"]);
    }

    #[test]
    fn assignments_expansions_lists_and_inherited_code_are_not_plain() {
        assert!(is_plain(" cargo test --package=a ./b", &with(&["PATH"])));
        for command in
            ["", "A=1", "A+=1 ls", "echo $((A=1))", "ls; cd /", "ls\ncd /", "c\\d /", "'cd' /", "c? /", "%1"]
        {
            assert!(!is_plain(command, &with(&[])), "{command}");
        }
        for variable in ["BASH_ENV", "BASH_FUNC_ls%%", "SHELLOPTS"] {
            assert!(!is_plain("ls", &with(&[variable])), "{variable}");
        }
    }
}
