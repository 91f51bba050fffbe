"""Measure the pages of 10,000 operators, of two graphs of 20,000 timed nodes, and of a million events with their trace.

usage: page.py WMK

Needs Linux, and `chromium` on the PATH. Exits with 1 unless the first three are drawn and have answered a click within
a second, and the last is under 5 MB.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

OPERATORS, NODES, RUNS, EVENTS, KERNELS, LOADS = 10_000, 20_000, 4, 1_000_000, 500, 5
TYPES = ("MatMul", "Add", "Softmax", "Gelu")
FLAGS = (
    "--headless --remote-debugging-pipe --window-size=1366,768 --disable-gpu --no-first-run --disable-quic "
    "--disable-background-networking --disable-component-update --disable-sync"
)
# Milliseconds from the start of navigation until every view is drawn, and until a click is answered too. It opens a
# box of the graph, or else sorts the table by name.
TIMING = """(async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!document.body?.dataset.readyMs) await frame();
  document.querySelector("#graph .closed, #operators [data-key=name] button").click();
  await frame();
  return [Number(document.body.dataset.readyMs), performance.now()];
})()"""


def name_in_module(index: int) -> str:
    return f"/encoder/layer.{index // 100}/block.{index // 4 % 25}/{TYPES[index % 4]}"


def write_operators(path: Path, names: list[str]) -> None:
    """An ONNX Runtime profile of a deep model, with shapes."""
    draw, events, now = random.Random(1), [], 0
    for _ in range(RUNS):
        start = now
        for index, name in enumerate(names):
            op_type, duration = TYPES[index % 4], draw.randint(1, 20 + index % 300)
            shapes = [{"float": [1, 128, 64 * (1 + index % 7)]}]
            arguments = {"op_name": op_type, "provider": "CPUExecutionProvider", "node_index": str(index)}
            more = {"input_type_shape": shapes, "output_type_shape": shapes}
            event = {"cat": "Node", "name": f"{name}_kernel_time", "ts": now, "dur": duration}
            events.append(event | {"args": arguments | more})
            now += duration + 1
        events.append({"cat": "Session", "name": "model_run", "ts": start, "dur": now - start, "args": {}})
        now += 10
    lines = (json.dumps(event | {"pid": 1, "tid": 1, "ph": "X"}) for event in events)
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def write_graph_report(wmk: str, path: Path, is_flat: bool) -> None:
    """A report with an operator for each node. A flat model has no modules, and no two stretches of it are alike."""
    draw, profile = random.Random(3), path.with_suffix(".profile.json")
    names = [f"node_{index}" if is_flat else name_in_module(index) for index in range(NODES)]
    write_operators(profile, names)
    report = json.loads(subprocess.check_output([wmk, "analyze", profile, "--format", "json"]))
    for operator in report["profiles"][0]["operators"]:
        operator["source_nodes"] = [operator["name"]]
    nodes = []
    for index, name in enumerate(names):
        op_type = draw.choice(TYPES) if is_flat else TYPES[index % 4]
        skip = (draw.randint(2, 12) if is_flat else 4) if op_type == "Add" else 1
        nodes.append({"name": name, "op_type": op_type, "reads": [index - back for back in {1, skip} if back <= index]})
    path.write_text(json.dumps(report | {"model": {"name": path.stem}, "graphs": [{"nodes": nodes}]}))


def write_events(path: Path) -> None:
    """A rocprofv3 kernel trace on two queues."""
    draw, now = random.Random(2), 10**15
    with path.open("w") as file:
        file.write("Kind,Agent_Id,Queue_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n")
        for index in range(EVENTS):
            name, duration = f"void kernel_{index % KERNELS}<float>(float*)", draw.randint(2_000, 90_000)
            file.write(f"KERNEL_DISPATCH,1,{1 + index % 2},{name},{index + 1},{now},{now + duration}\n")
            now += draw.randint(20_000, 70_000)


def analyze(wmk: str, *arguments: str | Path) -> float:
    """Returns the peak memory of its largest process, in MB."""
    process = subprocess.Popen([wmk, "analyze", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit("wmk analyze failed")
    return usage.ru_maxrss * 1024 / 1e6


class Browser:
    """Chromium's DevTools protocol, on descriptors 3 and 4."""

    def __init__(self, folder: Path) -> None:
        flags = [*FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.sent = 0

    def call(self, method: str, params: dict[str, Any], session: str | None = None) -> Any:
        commands, replies = self.process.stdin, self.process.stdout
        assert commands and replies
        self.sent += 1
        request = {"id": self.sent, "method": method, "params": params} | ({"sessionId": session} if session else {})
        commands.write(json.dumps(request).encode() + b"\0")
        commands.flush()
        text = b""
        while byte := replies.read(1):
            if byte != b"\0":
                text += byte
            elif (reply := json.loads(text)).get("id") == self.sent:
                return reply["result"]
            else:
                text = b""
        sys.exit(f"Chromium did not answer {method}")

    def time_page(self, page: Path) -> list[float]:
        """Loads it in a new tab. Returns the two times of `TIMING`, and the CPU time of the page's main thread."""
        target = self.call("Target.createTarget", {"url": "about:blank"})
        session = self.call("Target.attachToTarget", target | {"flatten": True})["sessionId"]
        self.call("Performance.enable", {"timeDomain": "threadTicks"}, session)
        time.sleep(1)
        self.call("Page.navigate", {"url": page.as_uri()}, session)
        request = {"expression": TIMING, "awaitPromise": True, "returnByValue": True}
        times: list[float] = self.call("Runtime.evaluate", request, session)["result"]["value"]
        metrics = self.call("Performance.getMetrics", {}, session)["metrics"]
        self.call("Target.closeTarget", target)
        return times + [metric["value"] * 1000 for metric in metrics if metric["name"] == "TaskDuration"]


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        wmk, folder = sys.argv[1], Path(name)
        profile, kernels = folder / "profile.json", folder / "1_kernel_trace.csv"
        wide, long, trace = folder / "operators.html", folder / "events.html", folder / "trace.json"
        write_events(kernels)
        plain_mb, traced_mb = analyze(wmk, kernels, "--html", long), analyze(wmk, kernels, "--trace", trace)
        write_operators(profile, [name_in_module(index) for index in range(OPERATORS)])
        analyze(wmk, profile, "--html", wide)
        pages = {wide: f"{OPERATORS:,} operators", long: f"{EVENTS:,} events"}
        for kind in ("in modules", "flat"):
            report, page = folder / f"{kind}.json", folder / f"{kind}.html"
            write_graph_report(wmk, report, kind == "flat")
            started = time.monotonic()
            analyze(wmk, report, "--html", page)
            pages[page] = f"{NODES:,} nodes, {kind}, written in {time.monotonic() - started:.1f} s"

        browser, answered_ms = Browser(folder / "browser"), {}
        try:
            for page, title in pages.items():
                drawn, answered_ms[page], cpu = map(
                    statistics.median, zip(*(browser.time_page(page) for _ in range(LOADS)), strict=True)
                )
                size = page.stat().st_size / 1e6
                print(f"{title}: {size:.2f} MB, drawn in {drawn:.0f} ms, answered by {answered_ms[page]:.0f} ms")
                print(f"  CPU time of its main thread: {cpu:.0f} ms")
        finally:
            browser.process.terminate()
            browser.process.wait()
        print(
            f"trace: {trace.stat().st_size / 1e6:.0f} MB; peak memory {traced_mb:.0f} MB, and {plain_mb:.0f} MB without"
        )
        is_quick = all(answered_ms[page] < 1000 for page in pages if page != long)
        return 0 if is_quick and long.stat().st_size < 5e6 else 1


if __name__ == "__main__":
    sys.exit(main())
