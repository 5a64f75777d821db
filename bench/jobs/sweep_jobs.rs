//! The sweep's jobs in Rust: `sweep_jobs JOB DATA OUTPUT`.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::de::DeserializeOwned;
use trimtab::bstr::ByteSlice;
use trimtab::rows::ReadOptions;
use trimtab::{BString, Dataset, Grouped, Job, Key, Plan, UserResult, Value, fields, parse, words};

struct Inputs<'a> {
    job: &'a Job,
    folder: &'a Path,
}

impl Inputs<'_> {
    fn rows<T: DeserializeOwned + 'static>(
        &self,
        name: &str,
        columns: &[&str],
    ) -> UserResult<Dataset<T>> {
        let options = ReadOptions::default().columns(columns.iter().copied());
        Ok(self.job.read_rows([self.folder.join(name)], options)?.records())
    }

    /// The second column, grouped by the first.
    fn pairs<K: Key<Owned = K> + DeserializeOwned + 'static, V: Value + Clone>(
        &self,
        name: &str,
        columns: [&str; 2],
    ) -> UserResult<Grouped<K, V>> {
        Ok(self.rows(name, &columns)?.group_pairs(|(key, value): &(K, V), pairs| {
            pairs.emit(key, value.clone());
            Ok(())
        }))
    }

    fn count(&self, name: &str, key: &str) -> UserResult<Dataset<(String, u64)>> {
        let ones = self.rows(name, &[key])?.group_pairs(|(key,): &(String,), pairs| {
            pairs.emit(key.as_str(), 1);
            Ok(())
        });
        Ok(ones.combine(|total, more| *total += more))
    }

    fn table(&self, name: &str, value: &str) -> UserResult<Grouped<i64, i64>> {
        Ok(self.job.read_table(self.folder.join(name))?.group_by_key([value])?)
    }
}

fn pagerank(links: Dataset<trimtab::BStr>) -> Dataset<(u32, u64)> {
    let links = links.group_pairs(|line, pairs| {
        let [from, to] = fields(line)?;
        pairs.emit(parse::<u32>(from)?, parse::<u32>(to)?);
        Ok(())
    });
    let lists = links.reduce(|page, linked, out| {
        out.emit((*page, linked.collect::<Vec<u32>>()));
        Ok(())
    });
    fn by_page<V: Value + Clone>(records: Dataset<(u32, V)>) -> Grouped<u32, V> {
        records.group_pairs(|(page, value), pairs| {
            pairs.emit(*page, value.clone());
            Ok(())
        })
    }
    let graph = by_page(lists).shared();
    let first = graph.read().combine(|_, _| ()).map(|(page, _)| (*page, 1_000_000));
    (0..5).fold(first, |ranks, _| {
        let votes = graph.read().join(by_page(ranks)).group_pairs(|(page, linked, rank), pairs| {
            let vote = rank * 85 / 100 / linked.len() as u64;
            pairs.emit(*page, 150_000);
            linked.iter().for_each(|target| pairs.emit(*target, vote));
            Ok(())
        });
        votes.combine(|total, more| *total += more)
    })
}

fn index(names: Dataset<trimtab::BStr>, folder: PathBuf) -> Dataset<(BString, BString)> {
    let files = names.group_pairs(move |name, pairs| {
        let text = std::fs::read(folder.join(name.to_path()?))?;
        let found = text.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
        for word in found.filter(|word| !word.is_empty()).collect::<HashSet<_>>() {
            pairs.emit(word.as_bstr(), name.to_owned());
        }
        Ok(())
    });
    files.reduce(|word, names, out| {
        out.emit((word.clone(), trimtab::bstr::join(" ", names).into()));
        Ok(())
    })
}

fn plan(job: &Job) -> UserResult<Plan> {
    let [name, folder, output] = job.paths(["JOB", "DATA", "OUTPUT"])?;
    let (inputs, items) = (Inputs { job, folder: &folder }, "lineitem.parquet");
    let lines = |name| job.read_lines([folder.join(name)]);
    let planes = || inputs.pairs::<String, String>("flights.csv", ["carrier", "tailnum"]);
    Ok(match &*name.to_string_lossy() {
        "count-few" => inputs.count("lineitem.csv", "l_shipmode")?.write_tsv(output),
        "count-many" => inputs.count(items, "l_comment")?.write_tsv(output),
        "words" => {
            let ones = lines("tree").group_pairs(|line, pairs| {
                words(line).for_each(|word| pairs.emit(word, 1u64));
                Ok(())
            });
            ones.combine(|total, more| *total += more).write_tsv(output)
        }
        "sum" => {
            let numbers = inputs.pairs::<i64, i64>(items, ["l_partkey", "l_linenumber"])?;
            numbers.combine(|total, more| *total += more).write_tsv(output)
        }
        "median" => {
            let parts = inputs.pairs::<i64, i64>(items, ["l_suppkey", "l_partkey"])?;
            let medians = parts.order_by(|part| *part).reduce(|supplier, parts, out| {
                let parts: Vec<i64> = parts.collect();
                out.emit((*supplier, parts[(parts.len() - 1) / 2]));
                Ok(())
            });
            medians.write_tsv(output)
        }
        "sort-lines" => {
            let distance = |line: &_| fields(line).ok().and_then(|[_, it]| parse::<i64>(it).ok());
            lines("flights.txt").sort_by(move |line| Reverse(distance(line))).write_lines(output)
        }
        "filter" => {
            let wanted = trimtab::bstr::Finder::new("LAX");
            lines("flights.txt").filter(move |line| wanted.find(line).is_some()).write_lines(output)
        }
        "merge-sets" => {
            let fleets = planes()?.reduce_merge(
                |_, tails| Ok(tails.collect::<HashSet<_>>()),
                |fleet, more| fleet.extend(more),
            );
            fleets.map(|(carrier, fleet)| (carrier.clone(), fleet.len())).write_tsv(output)
        }
        "join" => {
            let orders = inputs.pairs::<i64, i64>("orders.parquet", ["o_orderkey", "o_custkey"])?;
            let parts = inputs.pairs::<i64, i64>(items, ["l_orderkey", "l_partkey"])?;
            parts.join(orders).write_tsv(output)
        }
        "join-skewed" => {
            let names = inputs.pairs::<String, String>("airlines.csv", ["carrier", "name"])?;
            planes()?.join(names).write_tsv(output)
        }
        "join-tables" => {
            let orders = inputs.table("orders", "o_custkey")?;
            inputs.table("lineitem", "l_partkey")?.join(orders).write_tsv(output)
        }
        "pagerank" => pagerank(lines("links.txt")).write_tsv(output),
        "index" => index(lines("names.txt"), folder.clone()).write_tsv(output),
        other => return Err(format!("there is no job named {other}").into()),
    })
}

fn main() -> ExitCode {
    trimtab::main(plan)
}
