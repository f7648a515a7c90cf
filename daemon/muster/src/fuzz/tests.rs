use fastrand::Rng;

use super::*;

const MUTATIONS_PER_PARSER: usize = 300;
const TELLING: [&str; 16] = [
    "\0",
    "\n",
    "\r",
    "\x1b",
    "'",
    "\"",
    "\\",
    " ",
    "é",
    "\u{2028}",
    "../",
    "-1",
    "99999999999999999999",
    "{",
    "[",
    "<",
];

fn mutate(input: &mut Vec<u8>, random: &mut Rng) {
    let start = random.usize(..=input.len());
    let end = input.len().min(start + random.usize(1..=8));
    let (replaced, new) = match random.u8(..6) {
        0 => (start..input.len().min(start + 1), vec![random.u8(..)]),
        1 => (start..end, vec![if random.bool() { 0 } else { 0xff }; end - start]),
        2 => (start..end, Vec::new()),
        3 => (start..input.len(), Vec::new()),
        4 => (start..start, input[random.usize(..=start)..start].to_vec()),
        _ => (start..start, TELLING[random.usize(..TELLING.len())].into()),
    };
    input.splice(replaced, new);
}

fn accepts(parser: &Parser, input: &[u8]) -> bool {
    std::panic::catch_unwind(|| (parser.check)(input))
        .unwrap_or_else(|_| panic!("{} fails on b\"{}\"", parser.name, input.escape_ascii()))
}

fn try_briefly(target: &Target) {
    for parser in target.0 {
        let (seeds, mut random) = ((parser.seeds)(), Rng::with_seed(2131));
        assert!(!seeds.is_empty(), "{} has no seed", parser.name);
        for seed in &seeds {
            assert!(accepts(parser, seed), "{} refuses its seed b\"{}\"", parser.name, seed.escape_ascii());
        }
        for mut input in seeds.iter().cycle().take(MUTATIONS_PER_PARSER).cloned() {
            (0..random.u8(1..=3)).for_each(|_| mutate(&mut input, &mut random));
            accepts(parser, &input);
        }
    }
}

macro_rules! a_test_for_each {
    ($($test:ident: $target:ident,)*) => {$(
        #[test]
        fn $test() {
            try_briefly(&$target);
        }
    )*};
}

a_test_for_each! {
    packets: PACKETS,
    requests: REQUESTS,
    configuration: CONFIGURATION,
    documents: DOCUMENTS,
    listings: LISTINGS,
    answers: ANSWERS,
    archives: ARCHIVES,
    templates: TEMPLATES,
}
