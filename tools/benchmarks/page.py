"""Measure the page of a report with 10,000 operators, and the page and trace of a million-event capture.

usage: page.py WMK

Needs Linux, and `chromium` on the PATH. Exits with 1 unless the first page is drawn and has answered a sort within a
second, and the second is under 5 MB.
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

OPERATORS, RUNS, EVENTS, KERNELS, LOADS = 10_000, 4, 1_000_000, 500, 5
FLAGS = (
    "--headless --remote-debugging-pipe --window-size=1366,768 --disable-gpu --no-first-run --disable-quic "
    "--disable-background-networking --disable-component-update --disable-sync"
)
# Milliseconds from the start of navigation until every view is drawn, and until a sort by name is drawn too.
TIMING = """(async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!document.body?.dataset.readyMs) await frame();
  document.querySelector("#operators [data-key=name] button").click();
  await frame();
  return [Number(document.body.dataset.readyMs), performance.now()];
})()"""


def write_operators(path: Path) -> None:
    """An ONNX Runtime profile of a deep model, with shapes and a hierarchy."""
    draw, events, now = random.Random(1), [], 0
    for _ in range(RUNS):
        start = now
        for index in range(OPERATORS):
            op_type, duration = ("MatMul", "Add", "Softmax", "Gelu")[index % 4], draw.randint(1, 20 + index % 300)
            shapes = [{"float": [1, 128, 64 * (1 + index % 7)]}]
            arguments = {"op_name": op_type, "provider": "CPUExecutionProvider", "node_index": str(index)}
            name = f"/encoder/layer.{index // 100}/block.{index // 4 % 25}/{op_type}_kernel_time"
            more = {"input_type_shape": shapes, "output_type_shape": shapes}
            events.append({"cat": "Node", "name": name, "ts": now, "dur": duration, "args": arguments | more})
            now += duration + 1
        events.append({"cat": "Session", "name": "model_run", "ts": start, "dur": now - start, "args": {}})
        now += 10
    lines = (json.dumps(event | {"pid": 1, "tid": 1, "ph": "X"}) for event in events)
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")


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
        write_operators(profile)
        analyze(wmk, profile, "--html", wide)

        browser, sorted_ms = Browser(folder / "browser"), {}
        try:
            for page, title in [(wide, f"{OPERATORS:,} operators"), (long, f"{EVENTS:,} events")]:
                drawn, sorted_ms[page], cpu = map(
                    statistics.median, zip(*(browser.time_page(page) for _ in range(LOADS)), strict=True)
                )
                size = page.stat().st_size / 1e6
                print(f"{title}: {size:.2f} MB, drawn in {drawn:.0f} ms, sorted by {sorted_ms[page]:.0f} ms")
                print(f"  CPU time of its main thread: {cpu:.0f} ms")
        finally:
            browser.process.terminate()
            browser.process.wait()
        print(
            f"trace: {trace.stat().st_size / 1e6:.0f} MB; peak memory {traced_mb:.0f} MB, and {plain_mb:.0f} MB without"
        )
        return 0 if sorted_ms[wide] < 1000 and long.stat().st_size < 5e6 else 1


if __name__ == "__main__":
    sys.exit(main())
