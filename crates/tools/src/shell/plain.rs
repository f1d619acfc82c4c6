//! Commands that cannot change a shell's directory or variables, so that nothing has to run after them.

use std::os::unix::ffi::OsStrExt;

use super::state::State;

/// Bash's own words that only print or test.
const HARMLESS: [&str; 5] = ["echo", "false", "pwd", "test", "true"];
/// The rest of them.
const MAY_CHANGE_STATE: &str = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue
    coproc declare dirs disown do done elif else enable esac eval exec exit export fc fg fi for function getopts hash help
    history if in jobs kill let local logout mapfile popd printf pushd read readarray readonly return select set shift shopt
    source suspend then time times trap type typeset ulimit umask unalias unset until wait while";

/// The script for a plain command. It saves no state, and as under `bash -c`, a program takes the shell's place.
pub(super) fn shortcut(command: &str, state: &State) -> Option<String> {
    let program = command.split_whitespace().next().filter(|_| is_plain(command, state))?;
    // `exec` has other words for a program that cannot be run, and does not tell one its own path.
    let replace = if HARMLESS.contains(&program) || program.contains('/') {
        String::new()
    } else {
        format!("hash -- {program} 2>/dev/null && _=${{BASH_CMDS[{program}]}} exec -- {command};")
    };
    Some(format!("trap - EXIT; {replace} {command}; exit"))
}

/// Whether `command` is one program with literal arguments, in a shell that has been given no code of its own.
fn is_plain(command: &str, state: &State) -> bool {
    let is_literal = |byte: u8| byte.is_ascii_alphanumeric() || b" +,-./:=@_".contains(&byte);
    let is_program = |word: &str| {
        !word.contains(['=', '@']) && !MAY_CHANGE_STATE.split_whitespace().any(|own| own == word)
    };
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
        assert_eq!(plain, HARMLESS);
    }

    #[test]
    fn a_shortcut_does_what_bash_does_with_the_command_alone() {
        let run = |script: &str| std::process::Command::new("bash").args(["-c", script]).output().unwrap();
        for command in [
            "echo -n a  b",
            "false",
            "ls /nowhere",
            "no-such-program x",
            "/etc",
            "/etc/passwd",
            "printenv SHLVL _",
        ] {
            assert_eq!(run(&shortcut(command, &with(&[])).unwrap()), run(command), "{command}");
        }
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
