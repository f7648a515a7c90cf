//! Questions, which are asked on a terminal only.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
};

use anyhow::{Result, ensure};

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The answer, or `default` for an empty one and where nobody can be asked.
pub fn ask(question: &str, default: Option<String>) -> Result<Option<String>> {
    if !can_ask() {
        return Ok(default);
    }
    eprint!("{question} [{}]: ", default.as_deref().unwrap_or("none"));
    let mut answer = String::new();
    ensure!(io::stdin().read_line(&mut answer)? > 0, "the input has ended; nothing was written");
    Ok(Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty()).or(default))
}

pub fn unless_given(given: Option<String>, question: &str, default: Option<String>) -> Result<Option<String>> {
    if given.is_some() { Ok(given) } else { ask(question, default) }
}

/// A typed answer that `read` refuses is asked for again.
pub fn until_good<T>(given: Option<String>, question: &str, read: impl Fn(Option<String>) -> Result<T>) -> Result<T> {
    if given.is_some() || !can_ask() {
        return read(given);
    }
    loop {
        match read(ask(question, None)?) {
            Err(error) => eprintln!("{}", crate::error::chain(error.as_ref())),
            good => return good,
        }
    }
}

pub fn confirm(question: &str, default: bool) -> Result<bool> {
    loop {
        match ask(question, Some(if default { "yes" } else { "no" }.to_owned()))?
            .unwrap_or_default()
            .to_lowercase()
            .as_str()
        {
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ => eprintln!("Answer yes or no."),
        }
    }
}

/// Also where the output goes to a pipe or a file.
pub fn has_a_keyboard() -> bool {
    io::stdin().is_terminal()
}

/// Before `what` is done for good. Where nobody can be asked, it is refused.
pub fn approve(what: &str) -> Result<()> {
    ensure!(has_a_keyboard(), "{what}\nto do that, add `--yes`");
    let mut screen: Box<dyn Write> = match File::options().write(true).open("/dev/tty") {
        Ok(terminal) => Box::new(terminal),
        Err(_) => Box::new(io::stderr()),
    };
    write!(screen, "{what}\nGo on? [no]: ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
    Ok(())
}
