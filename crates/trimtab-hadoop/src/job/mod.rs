//! A Streaming job, as the engine runs it.

mod advice;
mod aggregate;
mod collector;
mod environment;
mod folder;
mod output;
mod programs;

use std::cell::Cell;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use trimtab::classic::{self, MapReduce, Records, Reducers, Role, Splits, Task};
use trimtab::{Error, Job, Plan, Result, Summary, UserResult};
use trimtab_io::{InputFile, Split, count_lines};
use trimtab_shuffle::{Layout, ShuffleWriter};

use crate::arguments::Arguments;
use crate::input::{Block, Format, Limits};
use crate::keys::{self, Buffers, Keys, Order, Partitioner, boundaries};
use crate::records::{Cut, Join, Pair};
use crate::settings::{BALANCE, Settings, Step};
use crate::usage;
use advice::Sample;
use aggregate::Aggregator;
use collector::Collector;
use output::{Feed, Part, Sink};
use programs::Programs;
pub(crate) use programs::{find_program, words};

/// All that a worker needs. The coordinator has resolved its paths.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spec {
    pub arguments: Arguments,
    pub inputs: Vec<String>,
    pub output: String,
    /// TotalOrderPartitioner's file, if the job should use one.
    pub boundaries: String,
    /// The `T_0001` in the ids of the job, its tasks and their attempts.
    pub id: String,
    /// The folder that holds what the job has named, if it has named anything.
    pub shipped: Option<PathBuf>,
    /// Those of `$TRIMTAB_SHIP`, which come before the launch folder.
    pub unit_folders: Vec<PathBuf>,
    pub launch_folder: PathBuf,
}

struct Streaming {
    spec: Spec,
    settings: Settings,
    keys: Keys,
}

pub(crate) fn build(job: &Job) -> UserResult<Plan> {
    let [spec] = job.paths(["SPEC"])?;
    let spec: Spec = serde_json::from_slice(spec.as_os_str().as_encoded_bytes())?;
    let settings = Settings::new(&spec.arguments)?;
    spec.shipped.iter().for_each(|folder| job.ship(folder));
    settings.commands().for_each(|command| job.ship_named_in(command));
    let reducers = settings.reducers;
    let has_offsets = settings.mapper == Step::PassThrough && settings.reading.has_offsets();
    let partitioner = Partitioner::new(&spec.arguments, has_offsets, || match reducers {
        0 | 1 => Ok(Vec::new()),
        _ if settings.is_balanced => usage(format!("{BALANCE} would undo TotalOrderPartitioner")),
        _ => boundaries::read(&job.side_data(&spec.boundaries)?, &spec.boundaries, reducers),
    })?;
    let order = Order::new(&spec.arguments.properties, has_offsets)?;
    let is_balanced = settings.is_balanced && reducers > 1;
    let keys = Keys { order, partitioner, reducers, is_balanced };
    let show_key = match keys.is_plain() || keys.is_regrouped() {
        true => keys::show,
        false => |sort_key: &[u8]| format!("(sorted as) {}", keys::show(sort_key)),
    };
    let reducers =
        NonZeroU32::new(reducers).map(|count| Reducers { count, layout: keys.layout(), show_key });
    let output = spec.output.clone();
    Ok(classic::plan(Streaming { spec, settings, keys }, reducers, output))
}

/// One of the counters that Hadoop keeps for every job.
fn count(name: &str, records: u64) {
    let _ = trimtab::count(&format!("Map-Reduce Framework,{name} records"), records as i64);
}

impl MapReduce for Streaming {
    fn list(&self) -> Result<Vec<InputFile>> {
        self.settings.reading.list(&self.spec.inputs)
    }

    fn split(&self, files: &[InputFile], slots: usize) -> Result<Vec<Vec<Split>>> {
        self.settings.reading.split(files, slots)
    }

    fn retries(&self) -> [Option<u32>; 2] {
        self.settings.retries
    }

    fn map<'a>(&self, task: &'a Task, input: Splits) -> Result<Option<ShuffleWriter<'a>>> {
        let Some(first) = input.all().first() else { return Ok(None) };
        let programs = Programs::new(self, task, Some(first));
        programs.name_in_errors(|| {
            let mut collector = Collector::new(self, task, &programs)?;
            let read = self.run_mapper(task, &programs, input, &mut collector)?;
            count("Map input", read);
            collector.finish()
        })
    }

    fn reduce(&self, task: &Task, input: Records) -> Result<()> {
        let (programs, Settings { reducer, reduce_input, reduce_output, .. }) =
            (Programs::new(self, task, None), &self.settings);
        programs.name_in_errors(|| {
            let (mut part, records) = (Part::new(&self.settings, task), input.count());
            match reducer {
                Step::PassThrough => self.in_order(task, input, |pair| part.push(pair))?,
                Step::Aggregate => {
                    let mut aggregator = Aggregator::default();
                    self.in_order(task, input, |pair| aggregator.push(pair, &mut part))?;
                    aggregator.finish(&mut part)?;
                }
                Step::Program(command) if records == 0 => programs.run_unheard(command)?,
                Step::Program(command) => {
                    let output: Sink =
                        &mut |block| reduce_output.pairs(block).try_for_each(|one| part.push(one));
                    programs.run(Role::Reducer, command, output, |sink| {
                        let mut feed = Feed::new(task, reduce_input, sink);
                        self.in_order(task, input, |pair| feed.push(pair))?;
                        feed.flush()
                    })?;
                }
            }
            count("Reduce input", records);
            part.finish().map(|written| count("Reduce output", written))
        })
    }

    fn review(&self, summary: &mut Summary) {
        advice::review(&self.keys, summary);
    }
}

impl Streaming {
    /// Returns how many records it read.
    fn run_mapper(
        &self,
        task: &Task,
        programs: &Programs,
        input: Splits,
        collector: &mut Collector,
    ) -> Result<u64> {
        let Settings { mapper, map_input, map_output, .. } = &self.settings;
        let Step::Program(command) = mapper else {
            return self.read(task, input, false, |read| match read {
                Read::Pair(pair) => collector.push(pair),
                Read::Lines(_) => unreachable!("they were not asked for"),
            });
        };
        let (takes_lines, mut records) =
            (*map_input == Join::ValueOnly && self.settings.reading.has_offsets(), 0);
        let output: Sink = &mut |block| collector.push_all(map_output.pairs(block));
        programs.run(Role::Mapper, command, output, |sink| {
            let mut feed = Feed::new(task, map_input, sink);
            records = self.read(task, input, takes_lines, |read| match read {
                Read::Pair(pair) => feed.push(pair),
                Read::Lines(lines) => feed.push_lines(lines),
            })?;
            feed.flush()
        })?;
        Ok(records)
    }

    /// Gives out a map task's records, and returns their number.
    fn read(
        &self,
        task: &Task,
        input: Splits,
        takes_lines: bool,
        mut each: impl FnMut(Read) -> Result<()>,
    ) -> Result<u64> {
        let (reading, workspace, count) = (&self.settings.reading, task.workspace(), Cell::new(0));
        let limits =
            Limits { block: workspace.budget.io_block(), record: workspace.budget.record_limit() };
        let cut = match reading.format {
            Format::KeyValue(separator) => Some(Cut { separator: vec![separator], fields: 1 }),
            _ => None,
        };
        let (mut digits, wanted, mut in_tables) = (itoa::Buffer::new(), task.records_wanted(), 0);
        let mut take = |block: Block| {
            if let Some(lines) = block.as_lines().filter(|_| takes_lines && wanted == u64::MAX) {
                count.set(count.get() + count_lines(lines));
                return each(Read::Lines(lines)).map(|()| true);
            }
            for (offset, record) in block.records().take((wanted - count.get()) as usize) {
                count.set(count.get() + 1);
                each(Read::Pair(match &cut {
                    Some(cut) => cut.pair(record),
                    None => (digits.format(offset).as_bytes(), record),
                }))?;
            }
            Ok(count.get() < wanted)
        };
        input.for_each(|split, note_progress| {
            if count.get() == wanted {
                return Ok(());
            } else if split.is_region() {
                let (before, mut offset) = (count.get(), 0);
                task.read_region(split, &mut |lines| {
                    offset += lines.len() as u64;
                    take(Block::of_lines(lines, offset - lines.len() as u64)).map(drop)
                })?;
                in_tables += count.get() - before;
                return Ok(());
            }
            let going_on = &mut |done, held| {
                workspace.make_room_for(held);
                workspace.check_cancelled()?;
                note_progress(done)
            };
            reading.read(split, limits, going_on, &mut take)
        })?;
        task.count_records(count.get() - in_tables, 0);
        Ok(count.get())
    }

    /// Gives out a reduce task's records in the comparator's order.
    #[inline(always)]
    fn in_order(
        &self,
        task: &Task,
        input: Records,
        mut each: impl FnMut(Pair) -> Result<()>,
    ) -> Result<()> {
        let (keys, workspace) = (&self.keys, task.workspace());
        if !keys.is_regrouped() {
            let (layout, mut sample) = (keys.layout(), Sample::new(keys, input.count()));
            input.for_each(|record| {
                let pair = keys.pair(record, layout);
                sample.see(pair.0);
                each(pair)
            })?;
            sample.report(task);
            return Ok(());
        }
        let (memory, mut buffers) = (workspace.budget.sort_memory(), Buffers::default());
        let mut sorter = ShuffleWriter::new(Layout::Sorted, memory, workspace)?;
        input.for_each(|record| {
            let record = keys.sorted(keys::unpack(record.value), &mut buffers);
            sorter.push(0, record).map_err(Error::from)
        })?;
        task.read_back(sorter, |record| each(keys.pair(record, Layout::Sorted)))
    }
}

enum Read<'a> {
    Pair(Pair<'a>),
    /// Many values, each with an LF after it.
    Lines(&'a [u8]),
}
