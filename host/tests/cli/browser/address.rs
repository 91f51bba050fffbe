//! A view can be sent to someone: its state is in the address, and its table can be saved.

use serde_json::json;
use wmk_testkit::sandbox;

use super::{analyze, draw, kernel_trace, operator, table_names, timeline_range};
use crate::chromium::{self, Browser};

#[test]
fn a_link_a_reload_and_back_bring_a_view_back() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    for rank in ["a", "b"] {
        let kernel =
            |index: u64| (1, format!("{rank}/block.{}/k&{index}", index % 3), 1000 + index * 9000, 100 + index);
        kernel_trace(&sandbox, &format!("job/{rank}/1_kernel_trace.csv"), (0..12).map(kernel));
    }
    analyze(&sandbox, &sandbox.path("job"));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    page.search("k&1");
    page.click("#picker [data-value='1']");
    page.click("#operators [data-key=name] button");
    page.click("#operators [data-value=module]");
    let whole = timeline_range(&mut page);
    page.click("#timeline [aria-label='Zoom in']");
    page.click("#top .bar");
    let view = |page: &mut Browser| (table_names(page), timeline_range(page).map(f64::round), page.texts("#detail h2"));
    let sent = view(&mut page);
    assert_eq!(sent.0, ["b/block.1", "b/block.2"]);
    assert_eq!(sent.2, ["b/block.2/k&11"]);
    let address = page.eval("location.href");

    page.back();
    assert_eq!(view(&mut page), (sent.0.clone(), sent.1, vec![]));
    page.back();
    assert_eq!(timeline_range(&mut page), whole);
    page.back();
    assert_eq!(table_names(&mut page), ["b/block.1/k&1", "b/block.1/k&10", "b/block.2/k&11"]);
    page.back();
    page.back();
    assert_eq!(table_names(&mut page), ["a/block.2/k&11", "a/block.1/k&10", "a/block.1/k&1"]);

    page.visit(address.as_str().unwrap());
    assert_eq!(view(&mut page), sent);
    page.click("nav [href='#timeline']");
    assert_eq!(page.eval("location.hash.includes('by=module')"), true, "a link to a view keeps the state");

    page.reload_at("profile=9&by=constructor&sort=-&open=operator:7:x&range=9,NaN&tree=__proto__&search=%");
    assert_eq!((page.text("#picker [aria-pressed=true]").is_empty(), timeline_range(&mut page)), (false, whole));
    assert_eq!(page.texts("#detail"), [""; 0]);
}

#[test]
fn the_csv_has_every_matching_row_in_order_and_no_formula() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let mut operators = Vec::from_iter((0..40).map(|id| operator(id, &format!("add{id}"), "Add", 1)));
    operators.extend([operator(40, "=add(\"1\",2)", "Add", 60), operator(41, "mul", "Mul", 100)]);
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [{"operators": operators}]})));
    page.search("add");
    page.click("#operators .csv");
    let csv = page.download("operators-by-operator.csv");
    let lines = Vec::from_iter(csv.lines());
    assert_eq!(lines[0], "name,type,calls,mean,per_run,share,measure,times_are");
    assert_eq!(lines[1], r#""'=add(""1"",2)",Add,1,60000,60000,0.3,time_ns,measured"#);
    assert_eq!((lines.len(), table_names(&mut page).len()), (42, 15));
}
