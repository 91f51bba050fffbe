//! Themes, long names, the detail panel and narrow windows.

use serde_json::json;
use wmk_testkit::sandbox;

use super::{analyze, draw, kernel_trace, operator};
use crate::chromium::{self, Browser};

/// Whether one element lies wholly inside another, and isn't cut itself.
const IS_WHOLE: &str = "(inner, outer) => {
    const [a, b] = [inner.getBoundingClientRect(), outer.getBoundingClientRect()];
    return inner.scrollWidth <= inner.clientWidth && a.left >= b.left - 1 && a.right <= b.right + 1;
}";

#[test]
fn canvases_follow_the_theme_and_the_ruler_stays_in_view() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let kernel = |index: u64| (index, format!("kernel_{index}"), 1000 + index * 9000, 8000);
    analyze(&sandbox, &kernel_trace(&sandbox, "1_kernel_trace.csv", (1..=40).map(kernel)));
    let mut page = Browser::open(&chromium, &sandbox.path("page.html"));
    let pictures =
        |page: &mut Browser| page.eval("[...document.querySelectorAll('canvas')].map((it) => it.toDataURL())");
    let before = pictures(&mut page);
    page.click(".theme");
    let after = pictures(&mut page);
    assert!((0..3).all(|index| before[index].is_string() && before[index] != after[index]));

    let below_the_top = "((lanes) => {
        lanes.scrollTop = 400;
        return [lanes.scrollTop, Math.round(lanes.querySelector('.ruler').getBoundingClientRect().top - lanes.getBoundingClientRect().top)];
    })(document.querySelector('#timeline .lanes'))";
    assert_eq!(page.eval(below_the_top), json!([400, 0]));
}

#[test]
fn long_names_keep_what_tells_them_apart_and_the_panel_covers_nothing() {
    let Some(chromium) = chromium::find() else { return };
    let sandbox = sandbox!();
    let name = |id: u32| format!("/{0}/layer.{id}/{0}/MatMul_{id}", "a_very_long_level".repeat(9));
    let operators = Vec::from_iter((0..20).map(|id| operator(id, &name(id), "MatMul", 100 - u64::from(id))));
    let findings = ["shares_only", "busy_machine"].map(|code| json!({"code": code, "message": "Mind it."}));
    let profile = json!({"label": "p".repeat(200), "operators": operators, "findings": findings});
    let mut page = Browser::open(&chromium, &draw(&sandbox, json!({"profiles": [profile, {"label": "other"}]})));

    for width in [1366, 800] {
        page.resize(width, 900);
        assert_eq!(page.eval("document.documentElement.scrollWidth <= innerWidth"), true, "at {width}");
        assert!(page.bounds("#overview .division")[2] > 400.0, "a long name leaves the budget its room");
        let (label, text) = (page.bounds("#banner b"), page.bounds("#banner span"));
        assert!(label[0] + label[2] < text[0] && label[3] < 25.0, "a banner's label stands clear, on one line");
        let telling = "[...document.querySelectorAll('#operators tr:first-child :is(.kept, .tail)')]";
        let kept = page.eval(&format!(
            "{telling}.filter((it) => ({IS_WHOLE})(it, it.closest('td'))).map((it) => it.textContent).join('…')"
        ));
        assert!(
            kept.as_str().unwrap().starts_with("layer.0/…") && kept.as_str().unwrap().ends_with("/MatMul_0"),
            "{kept}"
        );

        let share = "#operators tbody tr:nth-child(12) .gauge";
        page.click(share);
        let is_uncovered = "((cell) => {
            const { right, top, height } = cell.getBoundingClientRect();
            return cell.contains(document.elementFromPoint(right - 8, top + height / 2));
        })";
        assert_eq!(page.eval(&format!("{is_uncovered}(document.querySelector('{share}'))")), true, "at {width}");
        for _ in 0..3 {
            page.press("Tab");
            assert_eq!(page.eval("document.activeElement.closest('#detail') != null"), true);
        }
        page.press("Escape");
        assert_eq!(page.eval("document.activeElement.textContent"), name(11));
    }
}
