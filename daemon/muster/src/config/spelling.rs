//! What a mistyped word was meant to be.

const MOST_LISTED: usize = 20;

/// The known word that `word` most likely stands for, if any is close.
pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase().replace('-', "_");
    let is_close = |&(distance, candidate): &(usize, &str)| {
        let (short, long) = if word.len() < candidate.len() { (&*word, candidate) } else { (candidate, &*word) };
        distance <= (long.len() / 3).max(1)
            || long.split('_').any(|part| part == short)
            || (short.len() >= 3 && long.starts_with(short))
    };
    let distances =
        known.iter().map(|&candidate| (strsim::osa_distance(&word, &candidate.replace('-', "_")), candidate));
    distances.filter(is_close).min().map(|(_, candidate)| candidate)
}

/// Such as "did you mean node1? ", to stand before another sentence. Empty where none is close.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // No name is longer, and comparing takes time.
    let word = &word[..word.floor_char_boundary(64)];
    nearest(word, &Vec::from_iter(known)).map(|meant| format!("did you mean {meant}? ")).unwrap_or_default()
}

/// A mend for an unknown word: the nearest known one, or else all of them.
pub fn suggest(word: &str, known: &[&str]) -> String {
    match nearest(word, known) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use {}", alternatives(known)),
    }
}

/// Such as "`a`, `b` or `c`".
pub fn alternatives(words: &[&str]) -> String {
    let mut quoted: Vec<String> = words.iter().take(MOST_LISTED).map(|word| format!("`{word}`")).collect();
    if words.len() > MOST_LISTED {
        quoted.push(format!("one of {} more", words.len() - MOST_LISTED));
    }
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => quoted.concat(),
    }
}
