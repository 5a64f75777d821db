//! Random instances and their true optima, for the tests and for the benchmark.

use trimtab_plan::NodeId;
use trimtab_plan::weighted::{Holder, Node, Place, Split, Weights};

pub const BLOCK: u64 = 64 << 20;

/// How copies lie on the nodes, and what a remote mapper weighs.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    pub name: &'static str,
    pub copies: usize,
    /// How many quarters of the nodes hold data.
    pub quarters: usize,
    pub remote: u32,
}

pub fn families() -> impl Iterator<Item = Family> {
    [("Uniform", 3, 4), ("Quarter of nodes empty", 3, 3), ("One copy only", 1, 4)]
        .into_iter()
        .flat_map(|(name, copies, quarters)| {
            [100, 300].map(|remote| Family { name, copies, quarters, remote })
        })
}

pub fn nodes(count: usize) -> Vec<Node> {
    (0..count as u32).map(|id| Node::new(NodeId(id), format!("n{id}"), 1)).collect()
}

impl Family {
    pub fn weights(self) -> Weights {
        Weights { remote_mapper: self.remote, ..Weights::default() }
    }

    /// Sizes are log-normal with the given σ, so equal for 0.
    pub fn splits(self, count: usize, nodes: usize, sigma: f64, seed: u64) -> Vec<Split> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut split = || {
            let mut holders = Vec::with_capacity(self.copies);
            while holders.len() < self.copies {
                let holder = Holder::node(NodeId(random.u32(..(nodes * self.quarters / 4) as u32)));
                if !holders.contains(&holder) {
                    holders.push(holder);
                }
            }
            let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
            let normal = radius * (std::f64::consts::TAU * random.f64()).cos();
            Split { bytes: (BLOCK as f64 * (sigma * normal).exp()) as u64, holders }
        };
        (0..count).map(|_| split()).collect()
    }

    /// The least weight of the heaviest node, and the most local splits at that weight, for equal
    /// splits on nodes with one slot.
    ///
    /// At a given weight, a maximum matching bounds the local splits. If the others fit around it,
    /// it is the optimum. If they would not fit even when divided at will, nothing does. Between the
    /// two, the answer is a bound that may be too good, which only makes a comparison stricter; the
    /// third value says whether it is known to be reached.
    pub fn optimum(self, splits: &[Split], nodes: usize) -> (f64, usize, bool) {
        let ratio = self.remote as usize / 100;
        let mut matched = vec![Vec::new(); nodes];
        let mut waiting: Vec<usize> = (0..splits.len()).collect();
        for limit in splits.len().div_ceil(nodes).. {
            waiting.retain(|&split| {
                !augment(split, splits, limit, &mut matched, &mut vec![false; nodes])
            });
            let rooms = matched.iter().map(|local| limit - local.len());
            let is_reached = rooms.clone().map(|room| room / ratio).sum::<usize>() >= waiting.len();
            // With one copy the matching is unique. Sending one more split away frees one unit of
            // room, which makes at most the one place that this split then takes.
            if is_reached || self.copies > 1 && rooms.sum::<usize>() >= waiting.len() * ratio {
                return (100.0 * limit as f64, splits.len() - waiting.len(), is_reached);
            }
        }
        unreachable!("at some weight everything is local")
    }

    /// A weight that no placement of these splits on nodes with one slot can beat.
    ///
    /// The largest split is somewhere, and the nodes must hold all splits even if these could be
    /// divided at will, where no node can run more locally than it holds. A split with one copy
    /// that would be too heavy on its own anywhere else must stay with that copy.
    pub fn lower_bound(self, splits: &[Split], nodes: usize) -> f64 {
        let mean = splits.iter().map(|split| split.bytes as f64).sum::<f64>() / splits.len() as f64;
        let mut held = vec![0.0; nodes];
        let mut largest: f64 = 0.0;
        for split in splits {
            largest = largest.max(split.bytes as f64 / mean);
            holders(split).for_each(|node| held[node] += split.bytes as f64 / mean);
        }
        let lone = splits.iter().filter(|split| split.holders.len() == 1);
        let lone =
            lone.flat_map(|split| holders(split).map(|node| (split.bytes as f64 / mean, node)));
        let mut lone: Vec<(f64, usize)> = lone.collect();
        lone.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let (total, ratio) = (splits.len() as f64, f64::from(self.remote) / 100.0);
        let (mut low, mut high) = (0.0, total);
        for _ in 0..60 {
            let level = f64::midpoint(low, high);
            let local = held.iter().map(|held| level.min(*held)).sum::<f64>().min(total);
            let needed = local + (total - local) * ratio;
            let mut bound_to = vec![0.0; nodes];
            for &(size, node) in lone.iter().take_while(|lone| lone.0 * ratio > level) {
                bound_to[node] += size;
            }
            let fits = needed <= level * nodes as f64 && bound_to.iter().all(|&size| size <= level);
            *if fits { &mut high } else { &mut low } = level;
        }
        100.0 * low.max(largest)
    }
}

fn holders(split: &Split) -> impl Iterator<Item = usize> {
    split.holders.iter().map(|holder| match holder.place {
        Place::Node(id) => id.0 as usize,
        Place::Host(_) => unreachable!("families name nodes"),
    })
}

/// One step of Kuhn's matching algorithm.
fn augment(
    split: usize,
    splits: &[Split],
    limit: usize,
    matched: &mut [Vec<usize>],
    seen: &mut [bool],
) -> bool {
    if let Some(node) = holders(&splits[split]).find(|&node| matched[node].len() < limit) {
        matched[node].push(split);
        return true;
    }
    for node in holders(&splits[split]) {
        if !std::mem::replace(&mut seen[node], true) {
            for at in 0..limit {
                if augment(matched[node][at], splits, limit, matched, seen) {
                    matched[node][at] = split;
                    return true;
                }
            }
        }
    }
    false
}
