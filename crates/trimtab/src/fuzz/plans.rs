use crate::{BStr, SampledPlan};

/// A plan that is accepted can be shown and saved, and sends each record to one of its reducers.
pub fn plans(input: &[u8]) -> bool {
    let Ok(plan) = SampledPlan::from_json(input) else { return false };
    assert!(!plan.to_string().contains(|one: char| one.is_control() && one != '\n'));
    let saved = SampledPlan::from_json(plan.to_json().as_bytes()).unwrap();
    let keys = plan.placement.chopped_keys().into_iter().chain([b"a".into()]);
    for (turn, key) in (0..).zip(keys) {
        let place = |plan: &SampledPlan| plan.partition(BStr::new(&key), turn, input, turn);
        assert!((place(&plan) as usize) < plan.shares().len());
        assert_eq!(place(&plan), place(&saved));
    }
    true
}
