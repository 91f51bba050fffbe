use super::*;

const EVENTS: &str = include_str!("../../samples/ort_events.json");

fn at_level_basic() -> String {
    EVENTS.lines().filter(|line| !line.contains("CYCLES")).collect::<Vec<_>>().join("\n")
}

#[test]
fn timers_are_nested_scopes_and_a_layers_cycles_are_its_value() {
    let capture = one(EVENTS);
    let expected =
        [("/head/Softmax", None), ("Input", Some(3000)), ("/stem/Conv", Some(51_000)), ("Output", Some(6000))];
    assert_eq!(cycles(&capture), expected.map(|(name, cycles)| (name.to_owned(), cycles)));
    let profile = &capture.profile;
    let rpc = profile.scopes.iter().find(|scope| scope.name == "RPC (execute) time").unwrap();
    assert_eq!(profile.name_of(rpc.parent.unwrap()), Some("QNN (execute) time"));
    assert_eq!((profile.sources.len(), profile.health.unknown), (1, 0));
}

#[test]
fn without_layers_the_innermost_timer_is_the_whole_graph() {
    let capture = one(&at_level_basic());
    assert!(operator(&capture, "QNN graph 1").graph_level);
    assert_eq!(capture.operator_totals("QNN graph 1").time_ns, Some(120_000));
}

#[test]
fn two_profiles_in_a_folder_each_keep_their_own_events() {
    let (captures, findings) = folder(&[EVENTS, &at_level_basic()]).unwrap();
    let operators: Vec<_> = captures.iter().map(|capture| capture.profile.operators.len()).collect();
    assert_eq!((operators, findings), (vec![4, 2], Vec::new()));
}
