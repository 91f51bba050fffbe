//! The reader keeps their place: in a link, by keyboard, and when the page changes shape.

use serde_json::{Value, json};
use wmk_testkit::{Sandbox, sandbox};

use super::{analyze, draw, kernel_trace, operator, table_names};
use crate::chromium::{self, Browser};

/// Two profiles of 40 operators in modules, on 40 queues.
fn save_page(sandbox: &Sandbox) {
    for rank in ["a", "b"] {
        let kernel = |index: u64| (index, format!("/block.{}/k{index}", index % 4), 1000 + index * 9000, 5000 + index);
        kernel_trace(sandbox, &format!("job/{rank}/1_kernel_trace.csv"), (0..40).map(kernel));
    }
    analyze(sandbox, &sandbox.path("job"));
}

fn top_of(page: &mut Browser, selector: &str) -> f64 {
    page.eval(&format!("Math.round(document.querySelector('{selector}').getBoundingClientRect().top)"))
        .as_f64()
        .unwrap()
}

/// Opens the page's address afresh, once that has `key`.
fn follow_link(page: &mut Browser, key: &str) {
    page.wait_until(&format!("location.hash.includes('{key}')"));
    let address = page.eval("location.href");
    page.visit(address.as_str().unwrap());
}

#[test]
fn a_link_has_the_scroll_the_rows_the_zoom_and_the_event() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_page(&sandbox);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    page.eval("scrollBy(0, document.getElementById('operators').getBoundingClientRect().top + 100)");
    page.eval("document.querySelector('#picker [data-value=\"1\"]').click()");
    assert_eq!(top_of(&mut page, "#operators"), -100.0, "another profile keeps the place");

    page.click("#operators .more");
    assert_eq!(page.eval("document.activeElement.textContent"), table_names(&mut page)[15], "the first new row");
    page.click("#queues .more");
    page.click("#hierarchy [aria-label^='block.2,']");
    page.eval("document.querySelector('#timeline .tracks').focus()");
    page.press("ArrowRight");
    page.eval("scrollBy(0, document.getElementById('hierarchy').getBoundingClientRect().top - 58)");
    let view = |page: &mut Browser| {
        let texts = ["#operators td.wide", "#queues td.wide", "#hierarchy .crumbs button", ".event h3 .name"];
        (texts.map(|selector| page.texts(selector)), top_of(page, "#hierarchy"))
    };
    let sent = view(&mut page);
    assert_eq!(sent.0.each_ref().map(Vec::len), [40, 40, 2, 1]);
    follow_link(&mut page, "down=50");
    assert_eq!(view(&mut page), sent);

    page.resize(1280, 600);
    page.reload_at("at=timeline&event=3");
    assert_eq!(page.eval("document.querySelector('.event').getBoundingClientRect().bottom <= innerHeight"), true);
}

#[test]
fn closing_a_detail_keeps_the_place_and_the_search_and_a_link_takes_the_focus() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    save_page(&sandbox);
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    page.resize(1280, 800);
    page.reload_at("at=operators&open=operator:0:3&sort=-mean");
    let before = top_of(&mut page, "#operators");
    let is_uncovered = "['nav a:last-child', '#operators [aria-sort]', '#operators td.sorted'].map((selector) => {
        const element = document.querySelector(selector);
        const { right, top, height } = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(right - 8, top + height / 2));
    })";
    assert_eq!(page.eval(is_uncovered), json!([true, true, true]));
    page.click("#detail .close");
    assert!((top_of(&mut page, "#operators") - before).abs() <= 1.0);

    page.click("#operators tbody tr");
    page.search("k1");
    page.press("Escape");
    assert_eq!((page.texts("#detail").len(), table_names(&mut page).len()), (0, 11));
    page.click("nav [href='#timeline']");
    page.press("Tab");
    assert_eq!(page.eval("document.activeElement.closest('section').id"), "timeline");
}

#[test]
fn query_key_and_value_look_different_in_a_narrow_table() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let name = |module| format!("/encoder/layer.0/attention/self/{module}/MatMul/MatMulAddFusion");
    let rows =
        (0..).zip(["query", "key", "value"]).map(|(id, module)| operator(id, &name(module), "Gemm", 9 - u64::from(id)));
    let mut page =
        Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [{"operators": Value::from_iter(rows)}]})));
    page.resize(500, 800);
    let uncut = "[...document.querySelectorAll('#operators .pieces')].map((name) => [...name.children]
        .filter((it) => it.scrollWidth <= it.clientWidth && it.getBoundingClientRect().right <= name.getBoundingClientRect().right)
        .map((it) => it.textContent).join(''))";
    assert_eq!(page.eval(uncut), json!(["layer.0/query/", "layer.0/key/", "layer.0/value/"]));
}

#[test]
fn the_theme_outlasts_a_reload_and_a_grey_label_follows_it() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let budget = json!({"total_ns": 1000, "parts": [{"kind": "profiling", "time_ns": 1000, "share": 1.0}]});
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [{"budget": budget}]})));
    page.click(".theme");
    page.reload_at("");
    assert_eq!(page.eval("document.documentElement.dataset.theme"), "dark");
    let colours = page.eval("['body', '.stack .grey'].map((it) => getComputedStyle(document.querySelector(it)).color)");
    assert_eq!(colours[0], colours[1]);
}
