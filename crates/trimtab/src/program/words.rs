//! What a shell command may refer to. These are guesses, for bringing things to other machines.

use std::ops::Range;

const QUOTES: [char; 2] = ['\'', '"'];

fn ends_word(character: char) -> bool {
    character.is_whitespace() || "|&;<>(){}=`'\"".contains(character)
}

/// Where it has words and quoted texts that could be files to read, in order of their starts.
pub(crate) fn paths_in(command: &str) -> impl Iterator<Item = Range<usize>> {
    let starts = command.char_indices().filter(|&(at, character)| {
        let before = &command[..at];
        let is_written = before.trim_end_matches(QUOTES).trim_end().ends_with('>');
        !ends_word(character) && (at == 0 || before.ends_with(ends_word)) && !is_written
    });
    starts.flat_map(|(start, _)| {
        let rest = &command[start..];
        let word = rest.find(ends_word).unwrap_or(rest.len());
        let quote = command[..start].chars().next_back().filter(|one| QUOTES.contains(one));
        let quoted = quote.and_then(|quote| rest.find(quote)).filter(|&end| end > word);
        quoted.into_iter().chain([word]).map(move |length| start..start + length)
    })
}

/// The names that follow a `$`.
pub(crate) fn variables_in(command: &str) -> impl Iterator<Item = &str> {
    let is_other = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let names = command.split('$').skip(1).map(|rest| rest.trim_start_matches('{'));
    names.filter_map(move |rest| rest.split(is_other).next()).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_quoted_texts_are_found_but_not_what_is_written() {
        let command = "./a --list=b 'c d'|e <f >>g 2> \"h\" $I ${J_1}x";
        let found: Vec<_> = paths_in(command).map(|span| &command[span]).collect();
        assert_eq!(found[..8], ["./a", "--list", "b", "c d", "c", "d", "e", "f"]);
        assert!(!found.contains(&"g") && !found.contains(&"h"));
        assert_eq!(Vec::from_iter(variables_in(command)), ["I", "J_1"]);
    }
}
