//! Sampled plans keep their promise about as often as they say.

use trimtab_plan::{Chopping, Goal, Placement, Sighting, shuffled, stable_hash};

const SPLITS: usize = 3000;
const RECORDS_PER_SPLIT: usize = 30;

/// Keys of about Zipf's law, in random order or sorted, so that each split has few of them.
fn input(goal: &Goal, is_clustered: bool) -> Vec<Vec<Sighting>> {
    let uniform = |record: usize| (stable_hash(&record.to_le_bytes()) >> 11) as f64 / 2f64.powi(53);
    let mut records: Vec<(u32, usize)> = (0..SPLITS * RECORDS_PER_SPLIT)
        .map(|at| (2000f64.powf(uniform(at).powi(2)) as u32, at))
        .collect();
    if is_clustered {
        records.sort();
    }
    let sighting = |group: &[(u32, usize)]| {
        let key = group[0].0.to_be_bytes().to_vec();
        let probes = group
            .iter()
            .step_by(4)
            .map(|(_, at)| (at.to_be_bytes().into(), trimtab_plan::stable_hash(&at.to_le_bytes())))
            .collect();
        Sighting {
            home: Placement::by_hash(&key, goal.reducers),
            key,
            cost: group.len() as f64,
            probes,
        }
    };
    let split = |records: &mut [(u32, usize)]| {
        records.sort();
        records.chunk_by(|a, b| a.0 == b.0).map(sighting).collect()
    };
    records.chunks_mut(RECORDS_PER_SPLIT).map(split).collect()
}

fn true_shares(placement: &Placement, input: &[Vec<Sighting>]) -> Vec<f64> {
    let mut shares = vec![0.0; placement.reducers() as usize];
    let mut turn = 0;
    for Sighting { key, home, cost, probes } in input.iter().flatten() {
        for (order, value) in probes {
            turn += 1;
            let reducer = placement.place(key, order, || *value, turn).unwrap_or(*home);
            shares[reducer as usize] += cost / (probes.len() * SPLITS * RECORDS_PER_SPLIT) as f64;
        }
    }
    shares
}

#[test]
fn the_load_factor_holds_at_the_stated_confidence_in_200_trials() {
    let mut sample_sizes = Vec::new();
    for is_clustered in [false, true] {
        let goal = Goal { reducers: 4, chopping: None, max_load_factor: 0.15, confidence: 0.95 };
        let input = input(&goal, is_clustered);
        let (mut broken, mut sampled) = (0, 0);
        for seed in 0..200 {
            let chopping =
                [None, Some(Chopping::Hash), Some(Chopping::RoundRobin), Some(Chopping::Range)];
            let goal = Goal { chopping: chopping[seed as usize % 4], ..goal };
            let (order, mut sample) = (shuffled(SPLITS, seed), Vec::new());
            let estimate = loop {
                let more = order[sample.len()..].iter().take(sample.len().max(5));
                sample.extend(more.map(|&split| input[split].clone()));
                match goal.estimate(&sample, SPLITS) {
                    estimate if estimate.is_confident => break estimate,
                    _ => continue,
                }
            };
            let shares =
                true_shares(&Placement::new(4, goal.chopping, &estimate.keys).unwrap(), &input);
            let mut pairs = shares.iter().zip(&estimate.shares);
            broken += usize::from(pairs.any(|(share, planned)| *share > planned.max(0.25) * 1.15));
            assert!(goal.chopping.is_none() || estimate.shares.iter().all(|&share| share < 0.3));
            sampled += sample.len();
        }
        assert!(broken <= 10, "{broken} of 200, clustered: {is_clustered}");
        sample_sizes.push(sampled / 200);
    }
    let [random, clustered] = sample_sizes[..] else { unreachable!() };
    assert!(
        random < SPLITS / 8 && random * 2 < clustered && clustered < SPLITS,
        "{sample_sizes:?}"
    );
}
