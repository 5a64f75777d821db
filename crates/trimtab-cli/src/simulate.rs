use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::value_parser;
use trimtab::compute::Node;
use trimtab::console::Flags;
use trimtab::simulator::{Change, Described, Moment, NodeId, Rule, Simulation};
use trimtab::{Error, Report, Result};

const MOST_SLOTS: u32 = 64_000;

/// Estimate how long a job would take on a cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab simulate out --nodes 4,16,64
  trimtab simulate --maps 100000 --spread 1 --nodes 1000 --greedy --placement remote-mapper=150")]
pub struct Simulate {
    /// A finished job's output folder. Without it, --maps describes a job
    #[arg(value_name = "OUT", required_unless_present = "maps", conflicts_with = "JobFlags")]
    output: Option<PathBuf>,

    /// The sizes of cluster to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,4,16,64", value_parser = value_parser!(u32).range(1..=10_000))]
    nodes: Vec<u32>,

    /// Slots on each node [default: the workers that the job had, or 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=4096))]
    slots: Option<u32>,

    /// Seconds that every attempt takes to start
    #[arg(long, value_name = "SECONDS", default_value_t = 0.01, value_parser = within(0.0..=1e4))]
    start_up: f64,

    /// Gigabits a second at which each node receives a finished job's shuffle
    #[arg(long, value_name = "GBITS", default_value_t = 10.0, value_parser = within(0.001..=1e6), conflicts_with = "maps")]
    network: f64,

    /// Lose one node at each of these times, for as long as another is left
    #[arg(long, value_name = "SECONDS,...", value_delimiter = ',', value_parser = within(0.0..=1e9))]
    lose_at: Vec<f64>,

    /// Also try Ignite's greedy rule, under which tasks stay where they were placed
    #[arg(long)]
    greedy: bool,

    #[command(flatten)]
    job: JobFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A described job")]
struct JobFlags {
    /// How many map tasks it has
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=2_000_000))]
    maps: Option<u32>,

    /// What one takes on average, on a node that holds its input
    #[arg(long, value_name = "SECONDS", default_value_t = 10.0, value_parser = within(0.0..=1e6))]
    map_seconds: f64,

    /// Make their times log-normal, with this standard deviation of the logarithm
    #[arg(long, value_name = "SIGMA", default_value_t = 0.0, value_parser = within(0.0..=3.0))]
    spread: f64,

    /// How many nodes hold each task's input
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(0..=16))]
    copies: u32,

    /// The part of the nodes that hold no input
    #[arg(long, value_name = "PART", default_value_t = 0.0, value_parser = within(0.0..=1.0))]
    empty_nodes: f64,

    /// How many times as long a task takes on any other node
    #[arg(long, value_name = "FACTOR", default_value_t = 1.5, value_parser = within(1.0..=1000.0))]
    remote_slowdown: f64,

    /// The work of all reducers together
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, value_parser = within(0.0..=1e9))]
    reduce_seconds: f64,

    /// Into how many tasks that is cut [default: one for each slot]
    #[arg(long, value_name = "N", requires = "reduce_seconds", value_parser = value_parser!(u32).range(1..=2_000_000))]
    reducers: Option<u32>,

    /// Tasks cannot be cut while they run, as with compressed files
    #[arg(long)]
    whole_tasks: bool,

    /// Chooses the times and the holders
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

fn within(range: RangeInclusive<f64>) -> impl Fn(&str) -> std::result::Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

impl Simulate {
    pub fn show(&self, flags: &Flags) -> Result<()> {
        let report = self.output.as_deref().map(Report::open).transpose()?;
        if report.as_ref().is_some_and(|report| report.failure.is_some()) {
            return Err(Error::Usage(
                "that job failed, so its report has only part of its work".into(),
            ));
        }
        let workers = report.as_ref().map_or(8, |report| report.workers.clamp(1, 4096) as u32);
        let slots = self.slots.unwrap_or(workers);
        if self.nodes.iter().any(|nodes| nodes * slots > MOST_SLOTS) {
            return Err(Error::Usage(format!("--nodes times --slots can be at most {MOST_SLOTS}")));
        }
        let say = |line: String| crate::print(line + "\n");
        say(format!("A simulation, not a measurement. Each node has {slots} slots."))?;
        if let Some(Report { seconds, workers, .. }) = &report {
            say(format!("The job took {seconds:.2} s on {workers} workers."))?;
        }
        say("\n Nodes  Rule        Seconds   Local    Busy   Attempts    Steals   Messages      Fetches".into())?;
        let rules = [("trimtab", Rule::Trimtab), ("greedy", Rule::Greedy)];
        for &nodes in &self.nodes {
            let mut simulation = self.simulation(report.as_ref(), nodes, slots as usize, flags);
            for &(name, rule) in &rules[..1 + usize::from(self.greedy)] {
                simulation.rule = rule;
                let forecast = simulation.run().map_err(|error| Error::Usage(error.to_string()))?;
                if !forecast.is_complete {
                    say(format!(
                        "{nodes:6}  {name:8} fails with its node at {:.2} s",
                        forecast.seconds
                    ))?;
                    continue;
                }
                let percent = |share: f64| format!("{:.1}%", 100.0 * share);
                say(format!(
                    "{nodes:6}  {name:8} {:10.2} {:>7} {:>7} {:10} {:9} {:10} {:12}",
                    forecast.seconds + report.as_ref().map_or(0.0, Report::serial_seconds),
                    forecast.local_share.map_or("-".into(), percent),
                    percent(forecast.busy_share),
                    forecast.attempts,
                    forecast.steals,
                    forecast.messages,
                    forecast.fetches,
                ))?;
            }
        }
        Ok(())
    }

    fn simulation(
        &self,
        report: Option<&Report>,
        nodes: u32,
        slots: usize,
        flags: &Flags,
    ) -> Simulation {
        let JobFlags { map_seconds, spread, empty_nodes, reduce_seconds, seed, .. } = self.job;
        let (maps, copies) = (self.job.maps.unwrap_or(0) as usize, self.job.copies as usize);
        let may_steal = !self.job.whole_tasks;
        let described = Described {
            maps,
            map_seconds,
            spread,
            copies,
            empty_nodes,
            reduce_seconds,
            reducers: self.job.reducers.map(|count| count as usize),
            may_steal,
            seed,
        };
        let mut times = self.lose_at.clone();
        times.sort_by(f64::total_cmp);
        let loss = |(node, time)| (Moment::Seconds(time), Change::Lose(NodeId(node)));
        Simulation {
            nodes: (0..nodes).map(|id| Node::new(NodeId(id), format!("n{id}"), slots)).collect(),
            stages: match report {
                Some(report) => report.workload(nodes as usize, slots, self.network * 1e9 / 8.0),
                None => described.stages(nodes as usize, slots),
            },
            weights: flags.job.placement,
            rule: Rule::Trimtab,
            remote_surcharge: self.job.remote_slowdown - 1.0,
            start_up: self.start_up,
            changes: (0..nodes - 1).zip(times).map(loss).collect(),
        }
    }
}
