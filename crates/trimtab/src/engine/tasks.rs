//! Cuts a stage into its first tasks.

use trimtab_io::{InputFile, plan_splits};
use trimtab_plan::affinity::AffinityKey;
use trimtab_plan::scheduler::{Target, TaskShape, Weight};
use trimtab_plan::weighted::Holder;
use trimtab_plan::{CostModel, Cutting, Histogram, JOIN_GRAIN, Share};
use trimtab_shuffle::Layout;

use super::Nodes;
use super::blocks::Blocks;
use super::locality::{self, Homes, MapTask};
use crate::plan::{Ranging, ShuffleInput, Stage, StageInput};
use crate::work::{Work, units};
use crate::{Balance, JobOptions, Result};

/// Less than this is not worth a task of its own, in bytes of input.
const SMALLEST_MAP_TASK: u64 = 32 << 10;
/// The same for a shuffle, by weight.
const SMALLEST_REDUCE_TASK: u64 = 256 << 10;
/// More than this is too much to do again after a failure.
const LARGEST_MAP_TASK: u64 = 2 << 30;
/// Partitions that need no task of their own are put together up to this size, in bytes, as long as
/// each slot still gets this many tasks: nothing can be stolen from them.
const PARTITION_RUNS: (u64, u64) = (16 << 20, 4);
/// The cost of a whole stage, as the scheduler sees it. A cost model has no unit.
const STAGE_WEIGHT: f64 = 1e12;

/// A stage's first tasks in the order of their output.
pub(super) struct Tasks {
    pub tasks: Vec<(Work, TaskShape)>,
    /// What the accepted attempts must add up to.
    pub units: u64,
    pub may_steal: bool,
}

/// The first tasks of a stage that reads files.
pub(super) fn cut_files(
    stage: &Stage,
    files: &[InputFile],
    nodes: &Nodes,
    homes: Option<&Homes>,
    options: &JobOptions,
) -> Result<Vec<MapTask>> {
    // One task reads a sample, so that it can count the records.
    if options.sample.is_some() && stage.partitions.is_none() {
        return Ok(vec![plan_splits(files, 1).concat().into()]);
    }
    let (slots, nodes) = (nodes.slots(), &nodes.live);
    // A cache and a table's partitions have homes of their own.
    let is_homeless = homes.is_none() && stage.partitions.is_none();
    let blocks = if is_homeless { Blocks::of(files, nodes)? } else { None };
    match (&stage.input, &stage.classic) {
        (StageInput::Files { .. }, Some(job)) => {
            let near =
                |splits: &[_]| blocks.iter().flat_map(|blocks| blocks.near(splits)).collect();
            let task = |splits: Vec<_>| MapTask { near: near(&splits), splits };
            Ok(job.split(files, slots)?.into_iter().map(task).collect())
        }
        _ => Ok(cut_by_size(stage, files, slots, homes, blocks.as_ref())),
    }
}

fn cut_by_size(
    stage: &Stage,
    files: &[InputFile],
    slots: usize,
    homes: Option<&Homes>,
    blocks: Option<&Blocks>,
) -> Vec<MapTask> {
    let Some(count) = stage.partitions.map(|count| count as usize) else {
        let has_programs = matches!(stage.input, StageInput::Files { has_programs: true, .. });
        return locality::cut(files, map_task_count(files, slots, has_programs), homes, blocks);
    };
    let whole = |file| plan_splits(std::slice::from_ref(file), 1).concat();
    if stage.local_sides == 0 {
        let size = |file: &InputFile| file.size.unwrap_or(0);
        let share = files.iter().map(size).sum::<u64>() / (PARTITION_RUNS.1 * slots as u64);
        let mut filled = 0;
        let runs = files.chunk_by(|last, next| {
            filled += size(last);
            let fits = filled + size(next) <= share.min(PARTITION_RUNS.0);
            filled = if fits { filled } else { 0 };
            fits
        });
        return runs.map(|run| Vec::from_iter(run.iter().flat_map(whole)).into()).collect();
    }
    (0..count)
        .map(|first| files.iter().skip(first).step_by(count).flat_map(whole).collect::<Vec<_>>())
        .map(MapTask::from)
        .collect()
}

/// One for each slot if possible: fewer tasks combine better, and leave fewer runs to merge.
///
/// Small inputs get one task and rely on stealing, except for programs: some read all their input
/// before they work on it, and then there is nothing to steal.
fn map_task_count(files: &[InputFile], slots: usize, has_programs: bool) -> usize {
    let bytes: u64 = files.iter().filter_map(|file| file.size).sum();
    let slots = slots as u64;
    let worth = if has_programs { bytes } else { bytes / SMALLEST_MAP_TASK };
    let most = slots * bytes.div_ceil(slots * LARGEST_MAP_TASK).max(1);
    worth.max(files.len() as u64).clamp(1, most) as usize
}

pub(super) fn map_tasks(stage: &Stage, mut tasks: Vec<MapTask>, options: &JobOptions) -> Tasks {
    // An empty input still gives an output with a part.
    tasks.resize(tasks.len().max(1), MapTask::default());
    let is_by_partition = stage.partitions == Some(tasks.len() as u32);
    let task = |(index, MapTask { splits, near }): (u32, MapTask)| {
        let weight = Weight { indivisible: 0, total: splits.iter().map(units).sum() };
        let server = splits.first().and_then(|split| Some(split.remote()?.server.clone()));
        let target = match is_by_partition {
            true => Target::NearHome(AffinityKey::of_partition(index)),
            false if near.is_empty() => Target::Anywhere,
            false => Target::Near(near.into_iter().map(Holder::node).collect()),
        };
        (Work::Splits(splits.into()), TaskShape { target, server, ..weight.into() })
    };
    let tasks: Vec<_> = (0..).zip(tasks).map(task).collect();
    let units = tasks.iter().map(|(_, task)| task.weight.total).sum();
    Tasks {
        tasks,
        units,
        may_steal: options.balance == Balance::Steal
            && stage.partitions.is_none()
            && options.sample.is_none()
            && stage.classic.is_none(),
    }
}

pub(super) fn reduce_tasks(
    input: &ShuffleInput,
    histogram: &Histogram,
    join: Option<[&Histogram; 2]>,
    cost: CostModel,
    slots: usize,
    options: &JobOptions,
) -> Tasks {
    let ranging = input.planned_ranging();
    let may_chop = input.may_chop && options.balance >= Balance::Chop;
    let may_steal = options.balance == Balance::Steal
        && matches!(ranging, Ranging::ByLoad | Ranging::ForPrograms);
    let cutting = Cutting::new(histogram, &cost, may_chop);
    let (cutting, grain) = match join {
        Some(sides) => (cutting.of_join(sides, &cost), JOIN_GRAIN),
        None => (cutting, 1),
    };
    let slots = match ranging {
        Ranging::ByLoad | Ranging::ForMerging if options.balance == Balance::Steal => {
            slots.min((histogram.total().weight() / SMALLEST_REDUCE_TASK).max(1) as usize)
        }
        _ => slots,
    };
    let shares = match ranging {
        Ranging::Partitions(count) => cutting.at((1..count).map(Layout::prefix_start)),
        Ranging::Packed(count) => cutting.packed(count),
        Ranging::InOrder(count) => cutting.exactly_in_order(count),
        _ if options.balance == Balance::Hash && input.layout == Layout::Hashed => {
            let prefix = |task| ((task << u32::BITS) / slots as u64) as u32;
            cutting.at((1..slots as u64).map(prefix).map(Layout::prefix_start))
        }
        _ if may_steal => cutting.for_stealing(slots),
        _ => cutting.in_order(slots),
    };
    let scale = STAGE_WEIGHT / shares.iter().map(|share| share.cost).sum::<f64>();
    let task = |Share { ranges, cost, indivisible }| {
        let [indivisible, total] = [indivisible, cost].map(|cost| (cost * scale) as u64);
        (Work::Keys { ranges, may_chop }, Weight { indivisible, total }.into())
    };
    Tasks {
        tasks: shares.into_iter().map(task).collect(),
        units: histogram.total().records * grain,
        may_steal,
    }
}
