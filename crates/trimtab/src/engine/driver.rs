//! Takes one job from its input to its published output.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::{Instant, SystemTime};

use trimtab_io::{
    InputFile, Output, Part, REPORT_FOLDER, Scratch, check_output, fill_file, list_inputs,
    mark_mounted, resolve, spool,
};
use trimtab_shuffle::Budget;

use super::coordinator::Message;
use super::locality::Homes;
use super::rerun::{Rerun, TASK_FILE};
use super::stages::Prepared;
use super::tasks::cut_files;
use super::{Nodes, Submission};
use crate::cluster::{Lease, Needs, Witness};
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
        let list = |stage: &Stage| match (&stage.input, &stage.classic) {
            (StageInput::Files { .. }, Some(job)) => job.list(),
            (StageInput::Files { paths, .. }, None) => Ok(list_inputs(paths)?),
            (StageInput::Shuffle(..), _) => Ok(Vec::new()),
        };
        let mut inputs = plan.stages.iter().map(list).collect::<Result<Vec<_>>>()?;
        // A table's partitions have homes of their own.
        for (files, _) in
            inputs.iter_mut().zip(&plan.stages).filter(|(_, s)| s.partitions.is_none())
        {
            mark_mounted(files, &options.remote.mounts)?;
        }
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
            spool(pipe, copy, self.budget.record_limit(), &self.submission.status.cancelled)?;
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
        let parts = match &plan.destination {
            Destination::Arranged(_, arrange) => {
                arrange(&staged, &summary.notes, &self.job, self.budget)?
            }
            _ => staged.into_iter().map(|file| Part::plain(file, options.compress)).collect(),
        };
        if self.submission.status.cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        for (path, shares) in summary.set_aside.iter().filter(|_| options.sample.is_none()) {
            let shares: Vec<_> = shares.iter().map(|name| staging.path().join(name)).collect();
            fill_file(path, options.overwrite, |file| copy_files(&shares, file))?;
        }
        let files = parts.iter().map(|part| &part.staged);
        match (plan.destination.place(), output) {
            (Destination::Folder(path), Some(output)) => {
                let folder = output.staging().path().join(REPORT_FOLDER);
                if let Err(error) = summary.report.save(&folder) {
                    let _ = std::fs::remove_dir_all(folder);
                    summary.warnings.push(error.to_string());
                }
                self.submission
                    .status
                    .is_uploading
                    .store(trimtab_io::is_url(path), Ordering::Relaxed);
                output.publish(&parts, self.job.must_sync(), &self.submission.status.cancelled)?;
                summary.output = Some(path.clone());
            }
            (Destination::Caller(record_type), _) => {
                let bytes = &mut summary.collected.insert((*record_type, Vec::new())).1;
                copy_files(files, bytes).map_err(|cause| Error::System("collect", cause))?;
                if *record_type == std::any::TypeId::of::<crate::dataset::Piece>() {
                    summary.persisted = Some(crate::Persisted::new(own_scratch, bytes)?);
                }
            }
            _ => match copy_files(files, &mut io::stdout().lock()) {
                // Whoever reads, such as `head`, has all that it wants.
                Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {}
                copied => {
                    copied.map_err(|cause| Error::System("write to standard output", cause))?
                }
            },
        }
        if options.remote.cache.is_some() && summary.report.reads.is_empty() {
            let why =
                "--cache had no effect, since no input is remote; --remote marks a slow mount";
            summary.warnings.push(why.into());
        }
        summary.input_files = inputs.iter().flatten().count();
        summary.input_regions = inputs.iter().flatten().filter(|input| input.is_region()).count();
        if options.remote.cache.is_some() && summary.input_regions > 0 {
            summary.warnings.push("--cache keeps nothing that is read from HBase".into());
        }
        summary.input_bytes = inputs.iter().flatten().filter_map(|input| input.size).sum();
        summary.parts = parts.len();
        summary.elapsed = started.elapsed();
        Ok(summary)
    }

    fn stage_output(&self, path: &Path, inputs: &[Vec<InputFile>]) -> Result<Output> {
        let overwrite = self.job.spec.options.overwrite;
        let side_data = self.job.spec.side_data.keys();
        let side_data: Vec<PathBuf> = side_data.flat_map(|path| resolve(path.as_ref())).collect();
        let files = inputs.iter().flatten().filter_map(|input| input.resolved.as_ref());
        check_output(path, overwrite, files.chain(&side_data).map(PathBuf::as_path))?;
        Ok(Output::stage(path, overwrite, &self.scratch)?)
    }

    /// What a cluster's nodes must have. Their working directory may differ, so the inputs' paths
    /// become absolute.
    fn needs(&self, lease: &Lease, inputs: &mut [Vec<InputFile>], staging: &Path) -> Result<Needs> {
        let mut needs = self.job.needs.clone();
        let is_shared = |path: &Path| !trimtab_io::is_url(path) && !lease.is_private(path);
        let files = inputs.iter_mut().flatten().filter(|input| !input.is_region());
        for input in files.filter(|input| is_shared(&input.path)) {
            input.path = resolve(&input.path)?;
            let unreadable = trimtab_io::Error::on("read", input.name.as_ref());
            needs.inputs.push(Witness::of(&input.path).map_err(unreadable)?);
        }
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
        let is_sample = self.job.spec.options.sample.is_some();
        let splits = |(files, stage): (&Vec<InputFile>, &Stage)| {
            // One task reads a sample, so that it can count the records.
            if is_sample && stage.partitions.is_none() {
                return Ok(vec![trimtab_io::plan_splits(files, 1).concat().into()]);
            }
            cut_files(stage, files, nodes.slots(), homes.as_ref(), &nodes.live)
        };
        let (done, result) = mpsc::channel();
        let splits = inputs.iter().zip(&self.job.plan.stages).map(splits).collect::<Result<_>>()?;
        let rerun = self.job.spec.options.rerun.as_ref();
        let job = Prepared {
            rerun: rerun.map(|path| Rerun::open(path, &self.job.plan, inputs)).transpose()?,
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

fn copy_files<'a>(
    files: impl IntoIterator<Item = &'a PathBuf>,
    to: &mut impl Write,
) -> io::Result<()> {
    files.into_iter().try_for_each(|file| io::copy(&mut File::open(file)?, to).map(drop))?;
    to.flush()
}
