//! Sustained speed, energy and memory.

use super::*;
use crate::memory::{PLANTED, with_large_tensor};
use crate::sustained::{run_in_tree, while_counting};

#[test]
fn a_report_draws_its_pass_its_energy_and_its_memory() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = with_large_tensor();
    sandbox.write("sys/class/thermal/thermal_zone0/type", HOSTILE);
    sandbox.write("sys/class/thermal/thermal_zone0/temp", "61000");
    let perf = "perf --profile -m planted.onnx --ep cpu --iterations 2 --duration 2 --rank-by memory --html page.html";
    while_counting(&sandbox, || run_in_tree(&sandbox, perf)).exits(0);
    let profile = &sandbox.json(REPORT)["profiles"][0];
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));

    assert_eq!(page.texts("#sustained .dot").len(), items(&profile["sustained"]["windows"]).len());
    assert_shows(page.text("#sustained .note").split(" at first").next().unwrap(), &profile["sustained"]["first_ns"]);
    assert!(page.text("#sensors option").contains("</script><img") && page.text("#sensors .dot").contains("61 °C"));
    assert_shows(&page.text("#energy tbody .number"), &profile["energy"][0]["watts"]);
    assert!(page.text("#energy").contains("Stand-in sensors") && page.text("#energy").contains("did not move"));
    assert_eq!(page.texts("#memory .bin").len(), 4);
    assert!(page.text("#memory .facts").contains(PLANTED) && page.text("#top .bar .number").ends_with("MB"));
}

#[test]
fn a_diff_and_a_sweep_show_energy() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let change =
        serde_json::json!({"channel": "soc", "before": 0.5, "after": 0.002, "percent": -99.6, "verdict": "less"});
    let diff = draw(&sandbox, serde_json::json!({"comparisons": [{"energy": [change]}]}));
    let row = Browser::open(&chromium, &diff).text("#energies tbody");
    assert!(row.contains("500 mJ → 2.00 mJ") && row.contains("Less"), "{row}");

    let setting = |joules: f64| serde_json::json!({"values": {"x": joules.to_string()}, "joules_per_sample": joules});
    let sweep = serde_json::json!({
        "varied": ["x"], "settings": [setting(3.0), setting(2.0)], "energy_channel": "soc",
        "best_energy": [1], "frontier": [1], "ranking": [1, 0],
    });
    let mut page = Browser::open(&chromium, &draw(&sandbox, sweep));
    assert!(page.text("#overview").contains("2.00 J") && page.text("#settings tbody tr").contains("unbeaten"));
}
