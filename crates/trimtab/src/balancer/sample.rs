//! Runs a job's real mapper on single splits.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use trimtab_io::Split;
use trimtab_plan::{AttemptId, JobId, KeyRange, Load, Placement, Sighting, StageId, TaskId};
use trimtab_shuffle::{Budget, HeldMemory, Layout, Slice, Workspace};

use super::Balancer;
use crate::attempt::{Assignment, Attempt, MapOutput, path_of};
use crate::frontier::Frontier;
use crate::job::BuiltJob;
use crate::work::Work;
use crate::{Error, Result};

/// Between this many and twice as many of a key's records are kept from each split.
const PROBES: usize = 8;
/// And of its keys. A compressed file is one split, and may hold any number.
const KEYS_PER_SPLIT: usize = 32 << 10;

pub(super) struct Sampler<'a> {
    pub balancer: &'a Balancer,
    pub job: &'a BuiltJob,
    pub layout: Layout,
    pub has_partitioner: bool,
    pub budget: Budget,
    pub scratch: &'a Path,
}

impl Sampler<'_> {
    /// The keys of the chosen splits, in the order chosen.
    pub fn read(&self, splits: &[Vec<Split>], chosen: &[usize]) -> Result<Vec<Vec<Sighting>>> {
        let held = HeldMemory::new(self.budget);
        let read = |chunk: &[usize]| -> Result<Vec<_>> {
            chunk.iter().map(|&index| self.read_one(index, &splits[index], &held)).collect()
        };
        std::thread::scope(|scope| {
            let chunks = chosen.chunks(chosen.len().div_ceil(self.budget.slots()).max(1));
            let threads = chunks
                .map(|chunk| std::thread::Builder::new().spawn_scoped(scope, || read(chunk)))
                .collect::<std::io::Result<Vec<_>>>()
                .map_err(|cause| crate::Error::System("start a thread", cause))?;
            let mut sample = Vec::new();
            for thread in threads {
                sample.extend(
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                );
            }
            Ok(sample)
        })
    }

    fn read_one(&self, index: usize, splits: &[Split], held: &HeldMemory) -> Result<Vec<Sighting>> {
        let workspace = |attempt| {
            Workspace::new(
                self.budget,
                Some(held.clone()),
                path_of(attempt, self.scratch),
                Default::default(),
            )
        };
        let [mapping, reading] = [0, 1].map(|step| AttemptId(2 * index as u64 + step));
        let (slot, node, map_outputs, sample_keys, chopped_keys, staging) = Default::default();
        let (task, work) =
            (TaskId { job: JobId(0), stage: StageId(0), index }, Work::Splits(splits.into()));
        let assignment = Assignment {
            attempt: mapping,
            number: 0,
            part: 0,
            map_tasks: 1,
            task,
            slot,
            node,
            work,
            map_outputs,
            sample_keys,
            chopped_keys,
            staging,
        };
        let (frontier, mut runs) = (Frontier::default(), Vec::new());
        let attempt = Attempt::new(
            self.job,
            &assignment,
            assignment.runs(|_| &[]),
            workspace(mapping),
            &frontier,
        );
        let report = attempt.run(|written| {
            runs = written;
            MapOutput::Kept(mapping)
        });
        report.map_err(|failure| Error::task(failure.message, 1))?;

        let mut records = Slice::new(runs, &KeyRange::default())?.open(&workspace(reading))?;
        let mut keys: Vec<(Sighting, Load, u64)> = Vec::new();
        let mut light = BTreeMap::new();
        while records.advance()? {
            let record = records.record();
            let (prefix, key) = record.key.split_at(self.layout.prefix_len());
            let home = match prefix.try_into() {
                Ok(partition) if self.has_partitioner => u32::from_be_bytes(partition),
                _ => Placement::by_hash(key, self.balancer.reducers),
            };
            if keys.last().is_none_or(|(seen, ..)| seen.key != key || seen.home != home) {
                if keys.len() == 2 * KEYS_PER_SPLIT {
                    self.fold_light_keys(&mut keys, &mut light);
                }
                let seen = Sighting { key: key.into(), home, cost: 0.0, probes: Vec::new() };
                keys.push((seen, Load { keys: 1, ..Load::default() }, 1));
            }
            let (seen, load, stride) = keys.last_mut().expect("one was just pushed");
            if load.records.is_multiple_of(*stride) {
                if seen.probes.len() == 2 * PROBES {
                    seen.probes = seen.probes.drain(..).step_by(2).collect();
                    *stride *= 2;
                }
                seen.probes.push((record.order.into(), crate::stable_hash(record.value)));
            }
            *load += Load { keys: 0, records: 1, bytes: (key.len() + record.value.len()) as u64 };
        }
        let cost = |(seen, load, _)| Sighting { cost: self.balancer.cost.of(load), ..seen };
        let light = light.into_iter().map(|(home, cost)| Sighting::of_light_keys(home, cost));
        Ok(keys.into_iter().map(cost).chain(light).collect())
    }

    /// Keeps the heavier half, and of the rest only the cost that each reducer gets.
    fn fold_light_keys(
        &self,
        keys: &mut Vec<(Sighting, Load, u64)>,
        light: &mut BTreeMap<u32, f64>,
    ) {
        keys.select_nth_unstable_by_key(KEYS_PER_SPLIT, |(_, load, _)| Reverse(load.weight()));
        for (seen, load, _) in keys.drain(KEYS_PER_SPLIT..) {
            *light.entry(seen.home).or_default() += self.balancer.cost.of(load);
        }
    }
}
