use super::*;

/// Two runs of three nodes. In the second, the runtime has taken one block for all of them.
fn events() -> Vec<String> {
    let node = |start, name: &str, [in_use, peak, added]: [i64; 3]| {
        let memory = format!(
            r#""mem_bytes_in_use" : "{in_use}","mem_in_use_peak" : "{peak}","mem_requested_in_use_delta" : "{added}""#
        );
        let args = format!(r#"{memory},"provider" : "{CPU}","op_name" : "Conv""#);
        event("Node", 1, start, 5, &format!("{name}_kernel_time"), &args)
    };
    let mut events = vec![event("Session", 1, 0, 9, "session_initialization", "")];
    events.extend([node(10, "a", [300, 500, 200]), node(20, "b", [400, 900, 100]), node(30, "c", [150, 900, -8])]);
    events.push(run(10, 30));
    events.extend([(50, "a"), (60, "b"), (70, "c")].map(|(start, name)| node(start, name, [1000, 1000, 0])));
    events.push(run(50, 30));
    events
}

fn memory(trace: &Trace) -> Vec<Option<(u64, u64)>> {
    trace.profile.operators.iter().map(|it| it.memory_bytes.zip(it.allocated_bytes)).collect()
}

#[test]
fn memory_is_that_of_the_first_call_with_any_peak_that_it_set_however_the_file_is_read() {
    for parts in 1..9 {
        let trace = read_in_parts(file(&events()), parts).unwrap();
        assert_eq!(memory(&trace), [(300, 200), (900, 100), (150, 0)].map(Some), "{parts} parts");
    }
}

#[test]
fn a_profile_that_misses_the_first_run_gives_no_memory() {
    assert_eq!(memory(&read(file(&events()[5..]))), [None; 3]);
}
