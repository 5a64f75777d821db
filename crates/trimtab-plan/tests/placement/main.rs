//! The weighted planner, block groups and the round-robin order.
//!
//! `cases.json` restates the tests of Ignite and HBase, and adds cases worked out from their code.

mod affinity;
mod cases;
mod instances;
mod quality;
mod replanning;
mod round_robin;
mod settings;

/// The cases of one section of `cases.json`.
fn section(name: &str) -> Vec<serde_json::Value> {
    let all: serde_json::Value = serde_json::from_str(include_str!("cases.json")).unwrap();
    list(&all[name]).to_vec()
}

fn case(section_name: &str, name: &str) -> serde_json::Value {
    section(section_name).into_iter().find(|case| case["name"] == name).unwrap()
}

fn list(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().unwrap()
}
