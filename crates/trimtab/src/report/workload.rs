//! A finished job, as work for the simulator.

use trimtab_plan::StageId;
use trimtab_plan::simulator::{Stage, Task};

use super::{Report, StageReport};

/// The engine makes no task for less work than about this, in seconds.
const SMALLEST_TASK: f64 = 0.005;

impl Report {
    /// The job's stages, cut as they would be for so many nodes and slots, one after the other.
    /// Each node receives shuffled data at `network` bytes a second.
    pub fn workload(&self, nodes: usize, slots_per_node: usize, network: f64) -> Vec<Stage> {
        let stage = |(number, stage): (usize, &StageReport)| {
            let mut tasks = stage.tasks_for(nodes * slots_per_node);
            let crossing = stage.shuffled_bytes as f64 * (1.0 - 1.0 / nodes as f64);
            // The slots of a node share its network, and a task's bytes follow its time.
            let sharing = slots_per_node.min(tasks.len().div_ceil(nodes)) as f64;
            let factor = 1.0 + crossing * sharing / network / stage.work_seconds.max(1e-6);
            for task in &mut tasks {
                task.seconds *= factor;
                task.whole_seconds *= factor;
            }
            let inputs = number.checked_sub(1).map(StageId).into_iter().collect();
            Stage { inputs, tasks, may_steal: stage.may_steal }
        };
        self.stages.iter().enumerate().map(stage).collect()
    }

    /// The time outside its stages, such as for listing the input. More nodes do not shorten it.
    pub fn serial_seconds(&self) -> f64 {
        let spans = self.stages.iter().map(|stage| stage.seconds);
        (self.seconds - spans.sum::<f64>()).max(0.0)
    }
}

impl StageReport {
    fn tasks_for(&self, slots: usize) -> Vec<Task> {
        let whole = |seconds: f64| Task { seconds, whole_seconds: seconds, ..Task::default() };
        if self.is_fixed {
            return self.tasks.iter().map(|task| whole(task.actual_seconds)).collect();
        }
        let keys = self.heaviest_keys.iter().filter(|_| !self.may_chop).map(|key| key.seconds);
        let share = self.work_seconds / slots as f64;
        let heavy = keys.chain(self.largest_whole_file_seconds).filter(|&seconds| seconds > share);
        let mut tasks: Vec<Task> = heavy.map(|seconds| whole(seconds.min(self.seconds))).collect();
        let rest = self.work_seconds - tasks.iter().map(|task| task.seconds).sum::<f64>();
        let count = slots.saturating_sub(tasks.len()).min((rest / SMALLEST_TASK) as usize).max(1);
        let even = Task { seconds: rest.max(0.0) / count as f64, ..Task::default() };
        tasks.extend(std::iter::repeat_n(even, count));
        tasks
    }
}
