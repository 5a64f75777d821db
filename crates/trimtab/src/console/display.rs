//! What a person sees of a job on standard error.

use indicatif::{DecimalBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::{Progress, Summary};

const STEPS: u64 = 1000;

/// A progress bar that draws only on a terminal, and leaves nothing behind.
pub(super) struct Bar {
    is_quiet: bool,
    bar: Option<ProgressBar>,
}

impl Bar {
    pub fn new(is_quiet: bool) -> Bar {
        Bar { is_quiet, bar: None }
    }

    pub fn show(&mut self, progress: Progress) {
        let Progress { stage, stages, done } = progress;
        // Before the first stage someone may be typing the input; after the last, reading the output.
        if self.is_quiet || stage == 0 || (stage == stages && done >= 1.0) {
            self.bar = None;
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent:>3}% {elapsed}");
            let style = style.expect("the template is valid").progress_chars("=> ");
            ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        bar.set_message(format!("{} {stage}/{stages}", if stage == 1 { "map" } else { "reduce" }));
        bar.set_position((done * STEPS as f32) as u64);
    }
}

fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// What a command prints when its job has succeeded.
pub fn summary(summary: &Summary) -> String {
    let (files, regions) = (summary.input_files - summary.input_regions, summary.input_regions);
    let of_files =
        format!("{}, {}", counted(files as u64, "file"), DecimalBytes(summary.input_bytes));
    let input = match (files, regions) {
        (_, 0) => of_files,
        (0, _) => counted(regions as u64, "region"),
        _ => format!("{of_files}, {}", counted(regions as u64, "region")),
    };
    let mut text = format!(
        "trimtab: read {} ({input}), wrote {}",
        counted(summary.input_lines, "line"),
        counted(summary.output_records, "record"),
    );
    if let Some(output) = &summary.output {
        text += &format!(" to {} ({})", output.display(), counted(summary.parts as u64, "part"));
    }
    text += &format!(" in {:.2} s", summary.elapsed.as_secs_f64());
    text.extend(summary.report.describe_nodes().map(|nodes| format!("\n  {nodes}")));
    if !summary.report.reads.is_empty() {
        let nodes = counted(summary.report.reads.len() as u64, "node");
        text += &format!("\n  remote input on {nodes}: {}", summary.report.total_reads());
    }
    if summary.spilled_bytes > 0 {
        text += &format!("\n  spilled {} to scratch", DecimalBytes(summary.spilled_bytes));
    }
    if summary.steals + summary.chopped_keys > 0 {
        let (steals, chopped) = (summary.steals as u64, summary.chopped_keys as u64);
        text += &format!(
            "\n  balanced by {} and {}",
            counted(steals, "steal"),
            counted(chopped, "chopped key")
        );
    }
    if summary.retries > 0 {
        text += &format!("\n  retried {}", counted(summary.retries.into(), "failed attempt"));
    }
    for (name, count) in &summary.counters {
        text += &format!("\n  {name}: {count}");
    }
    for advice in &summary.report.advice {
        text += &format!("\n  {advice}");
    }
    if !summary.stderr.is_empty() {
        text += "\n  a program's standard error ended with:";
        summary.stderr.lines().for_each(|line| text += &format!("\n    {line}"));
    }
    text
}
