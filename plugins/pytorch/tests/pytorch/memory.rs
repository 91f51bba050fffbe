use super::*;

/// A trace of two operators, each launching a kernel if `device_type` is a GPU's. The second makes a large temporary.
fn with_memory(device_type: u32) -> Capture {
    let mut events = Vec::new();
    for (start, name) in [(10, "aten::relu"), (30, "aten::mm")] {
        let span = |category, name, start: u32, duration| {
            let args = format!(r#""args":{{"correlation":{}}}"#, start / 10);
            format!(
                r#"{{"ph":"X","cat":"{category}","name":"{name}","pid":1,"tid":1,"ts":{start},"dur":{duration},{args}}}"#
            )
        };
        events.push(span("cpu_op", name, start, 9));
        if device_type != 0 {
            events.extend([span("cuda_runtime", "cudaLaunchKernel", start + 3, 1), span("kernel", name, start + 5, 3)]);
        }
    }
    for (time, bytes) in [(35, 150), (5, 100), (12, 140), (32, 9140)] {
        let args = format!(r#""Total Allocated":{bytes},"Device Id":0,"Device Type":{device_type}"#);
        events.push(format!(r#"{{"ph":"i","name":"[memory]","pid":1,"tid":1,"ts":{time},"args":{{{args}}}}}"#));
    }
    analyze(&format!(r#"{{"schemaVersion":1,"traceEvents":[{}]}}"#, events.join(","))).unwrap()
}

#[test]
fn an_operator_or_its_kernel_has_the_most_memory_that_was_in_use_during_the_call() {
    for device_type in [0, 1] {
        let operators = with_memory(device_type).profile.operators;
        let memory = Vec::from_iter(operators.iter().map(|it| it.memory_bytes.zip(it.allocated_bytes)));
        assert_eq!(memory, [Some((140, 40)), Some((9140, 9000))]);
    }
}
