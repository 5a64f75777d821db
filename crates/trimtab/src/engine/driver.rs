//! Takes one job from its input to its published output.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Instant, SystemTime};

use trimtab_io::{
    InputFile, Output, Scratch, check_output, list_inputs_noting, mark_mounted, resolve, spool,
};
use trimtab_shuffle::Budget;

use super::coordinator::Message;
use super::locality::Homes;
use super::rerun::{Rerun, TASK_FILE};
use super::stages::Prepared;
use super::tasks::cut_files;
use super::{Nodes, Submission};
use crate::cluster::{Lease, Needs};
use crate::job::BuiltJob;
use crate::plan::{Destination, Stage, StageInput};
use crate::{CostModel, Error, Report, Result, Summary};

pub(super) struct Driver {
    pub job: Arc<BuiltJob>,
    pub budget: Budget,
    pub scratch: PathBuf,
    pub submission: Submission,
}

impl Driver {
    pub fn run(&self) -> Result<Summary> {
        let started = Instant::now();
        let (plan, options) = (&self.job.plan, &self.job.spec.options);
        let mut left_out = Vec::new();
        let inputs = plan.stages.iter().map(|stage| self.list(stage, &mut left_out));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let output = match plan.destination.place() {
            Destination::Folder(path) if options.rerun.is_none() => {
                Some(self.stage_output(path, &inputs)?)
            }
            _ => None,
        };
        let own_scratch = Scratch::create(&self.scratch)?;
        let pipes = inputs.iter_mut().flatten().filter(|input| input.size.is_none());
        for (index, pipe) in pipes.enumerate() {
            let copy = own_scratch.path().join(format!("input-{index}"));
            let (sample, status) = (options.sample.map(u64::from), &self.submission.status);
            spool(pipe, copy, self.budget.record_limit(), sample, &status.cancelled)?;
        }

        let staging = output.as_ref().map_or(&own_scratch, Output::staging);
        let nodes =
            self.submission.ready_nodes(|lease| self.needs(lease, &mut inputs, staging.path()))?;
        let (staged, mut summary) = self.run_stages(&inputs, &nodes, staging.path(), started)?;
        if options.rerun.is_some() {
            let warnings = vec!["the task succeeded this time; --rerun writes no output".into()];
            return Ok(Summary { elapsed: started.elapsed(), warnings, ..Summary::default() });
        }
        plan.stages[0].classic.iter().for_each(|job| job.review(&mut summary));
        self.deliver(staged, (output, own_scratch), &mut summary)?;
        self.describe_input(&inputs, &left_out, &mut summary);
        summary.elapsed = started.elapsed();
        Ok(summary)
    }

    fn list(&self, stage: &Stage, left_out: &mut Vec<PathBuf>) -> Result<Vec<InputFile>> {
        let mut files = match (&stage.input, &stage.classic) {
            (StageInput::Files { .. }, Some(job)) => job.list()?,
            (StageInput::Files { paths, .. }, None) => list_inputs_noting(paths, left_out)?,
            (StageInput::Shuffle(..), _) => Vec::new(),
        };
        // A table's partitions have homes of their own.
        if stage.partitions.is_none() {
            mark_mounted(&mut files, &self.job.spec.options.remote.mounts)?;
        }
        Ok(files)
    }

    fn describe_input(
        &self,
        inputs: &[Vec<InputFile>],
        left_out: &[PathBuf],
        summary: &mut Summary,
    ) {
        let files = inputs.iter().flatten();
        summary.input_files = files.clone().count();
        summary.input_regions = files.clone().filter(|input| input.is_region()).count();
        // Another of the job's inputs may name such a file.
        let read = LazyCell::new(|| {
            files.clone().map(|file| Path::new(&file.name)).collect::<HashSet<_>>()
        });
        if let Some(path) = left_out.iter().find(|path| !read.contains(path.as_path())) {
            summary.warnings.push(format!(
                "files that start with _ were not read, such as {path:?}; a pattern with their \
                 extension has them, as in 'src/**/*.py'"
            ));
        }
        summary.input_bytes = files.clone().filter_map(|input| input.size).sum();
        let has_cache = self.job.spec.options.remote.cache.is_some();
        if has_cache && summary.report.reads.is_empty() {
            let why =
                "--cache had no effect, since no input is remote; --remote marks a slow mount";
            summary.warnings.push(why.into());
        }
        if has_cache && summary.input_regions > 0 {
            summary.warnings.push("--cache keeps nothing that is read from HBase".into());
        }
    }

    fn stage_output(&self, path: &Path, inputs: &[Vec<InputFile>]) -> Result<Output> {
        let overwrite = self.job.spec.options.overwrite;
        let side_data = self.job.spec.side_data.keys();
        let side_data: Vec<PathBuf> = side_data.flat_map(|path| resolve(path.as_ref())).collect();
        let files = inputs.iter().flatten().filter_map(|input| input.resolved.as_ref());
        check_output(path, overwrite, files.chain(&side_data).map(PathBuf::as_path))?;
        Ok(Output::stage(path, overwrite, &self.scratch)?)
    }

    /// What a cluster's nodes must have.
    fn needs(&self, lease: &Lease, inputs: &mut [Vec<InputFile>], staging: &Path) -> Result<Needs> {
        let mut needs = self.job.needs.clone();
        let is_shared = |path: &Path| !trimtab_io::is_url(path) && !lease.is_private(path);
        needs.add_inputs(inputs, is_shared)?;
        if let Destination::Folder(output) = self.job.plan.destination.place() {
            needs.output = is_shared(staging).then(|| (staging.into(), output.into()));
        }
        Ok(needs)
    }

    /// Returns the files that the last stage wrote, in order.
    fn run_stages(
        &self,
        inputs: &[Vec<InputFile>],
        nodes: &Nodes,
        staging: &Path,
        started: Instant,
    ) -> Result<(Vec<PathBuf>, Summary)> {
        let has_remote = inputs.iter().flatten().any(|file| file.remote.is_some());
        let lease = self.submission.lease.as_ref();
        let homes = if has_remote { Homes::of(&self.job, nodes, lease)? } else { None };
        let splits = |(files, stage): (&Vec<InputFile>, &Stage)| {
            cut_files(stage, files, nodes, homes.as_ref(), &self.job.spec.options)
        };
        let (done, result) = mpsc::channel();
        let splits = inputs.iter().zip(&self.job.plan.stages).map(splits).collect::<Result<_>>()?;
        let rerun = self.job.spec.options.rerun.as_ref();
        let job = Prepared {
            rerun: rerun
                .map(|path| Rerun::open(path, &self.job.plan, inputs, &self.scratch))
                .transpose()?,
            built: self.job.clone(),
            status: self.submission.status.clone(),
            splits,
            costs: self.costs()?,
            staging: staging.into(),
            job_id: self.job_id(),
            started,
            done,
        };
        // If the engine has stopped, the job is dropped and there is no result.
        let _ = self.submission.messages.send(Message::Submit(self.submission.id, job.into()));
        let (mut result, mut report, failed) = result.recv().map_err(|_| Error::Cancelled)?;
        match (&mut result, &self.job.spec.options.failed_reports) {
            (Ok((_, summary)), _) => summary.report = report,
            (Err(Error::Task { message, report: path, .. }), Some(folder)) => {
                report.failure = Some(message.clone());
                let spec = &self.job.spec;
                let plan = spec
                    .options
                    .plan
                    .as_ref()
                    .and_then(|file| spec.side_data.get(file.as_os_str()));
                let task = failed.map(|task| task.to_bytes());
                let files =
                    [("plan.json", plan.map(|plan| &plan[..])), (TASK_FILE, task.as_deref())];
                match super::failed::keep(&report, files, folder) {
                    Ok(kept) => *path = Some(kept),
                    Err(error) => *message += &format!("\n(warning: {error})"),
                }
            }
            (Err(_), _) => {}
        }
        result
    }

    /// Sorts by time, and differs between the jobs of a machine.
    fn job_id(&self) -> String {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        format!("{seconds}-{}-{}", std::process::id(), self.submission.id.0)
    }

    fn costs(&self) -> Result<Vec<CostModel>> {
        let options = &self.job.spec.options;
        let mut costs = vec![options.cost.unwrap_or_default(); self.job.plan.stages.len()];
        let Some(earlier) = &options.feedback else { return Ok(costs) };
        let stages = Report::open(earlier)?.stages;
        if stages.iter().all(|stage| stage.fitted_cost.is_none()) {
            return Err(Error::Usage(format!(
                "the report in {} has no measured costs; that job needs --count-keys, and a reduce \
                 stage of a tenth of a second or more",
                earlier.display()
            )));
        }
        for (cost, stage) in costs.iter_mut().zip(stages) {
            *cost = stage.fitted_cost.unwrap_or(*cost);
        }
        Ok(costs)
    }
}
