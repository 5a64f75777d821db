//! Finds each user's sessions: `sessions INPUT OUTPUT` reads `user TAB timestamp TAB ...`, and
//! writes `user TAB sessions TAB longest`. A pause of over half an hour ends a session.

use std::process::ExitCode;

const GAP: i64 = 30 * 60;

fn main() -> ExitCode {
    trimtab::main(|job| {
        let [input, output] = job.paths(["INPUT", "OUTPUT"])?;
        let events = job.read_lines([input]).filter(|line| !line.is_empty());
        let users = events.group_pairs(|line, pairs| {
            let [user, time] = trimtab::fields(line)?;
            pairs.emit(user, trimtab::parse::<i64>(time)?);
            Ok(())
        });
        let sessions = users.reduce(|user, times, out| {
            let mut times: Vec<i64> = times.collect();
            times.sort_unstable();
            let (mut start, mut previous, mut sessions, mut longest) = (times[0], times[0], 1, 0);
            for time in times {
                if time - previous > GAP {
                    (sessions, start) = (sessions + 1, time);
                }
                (previous, longest) = (time, longest.max(time - start));
            }
            out.emit((user.clone(), sessions, longest));
            Ok(())
        });
        Ok(sessions.write_tsv(output))
    })
}
