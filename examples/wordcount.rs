//! Counts each word: `wordcount INPUT OUTPUT` writes `word TAB count`.

use std::process::ExitCode;

fn main() -> ExitCode {
    trimtab::main(|job| {
        let [input, output] = job.paths(["INPUT", "OUTPUT"])?;
        let words = job.read_lines([input]).group_pairs(|line, pairs| {
            for word in trimtab::words(line) {
                pairs.emit(word, 1u64);
            }
            Ok(())
        });
        Ok(words.combine(|total, more| *total += more).write_tsv(output))
    })
}
