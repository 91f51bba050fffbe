"""Runs the SQL of docs/ci.md over 10,000 runs, generated from the rows of one real run."""

import json
import random
import re
import subprocess
from pathlib import Path
from typing import Any

import duckdb
import pytest
import wmk_profiler as wmk
from conftest import CHECKOUT

LAYER, CULPRIT = "/encoder/layer.3/attention/MatMul", "9f3c2e1"
COMMITS, CULPRIT_INDEX = 2500, 1777
SLOWNESS = {"desktop": 1.0, "laptop": 1.5, "runner": 2.0, "tablet": 4.0}
LAYER_NS, OTHER_LAYER_NS, LATENCY_NS = 1e6, 3e6, 20e6


def real_rows(model: Path) -> list[dict[str, Any]]:
    flags = "--profile --ep cpu --iterations 3 --tag commit=first --tag machine=here --format jsonl"
    lines = subprocess.check_output([wmk.executable(), "perf", "-m", model, *flags.split()], encoding="utf-8")
    Path("history/real.jsonl").write_text(lines, encoding="utf-8")
    return [json.loads(line) for line in lines.splitlines()]


def write_history(real: list[dict[str, Any]]) -> None:
    """Times vary by 3%, one run in 50 is twice as slow, and from the culprit on one layer is 40% slower."""
    profile, operator = (next(row for row in real if row["type"] == kind) for kind in ("profile", "operator"))
    noise = random.Random(1)
    for index in range(COMMITS):
        for machine, slowness in SLOWNESS.items():
            commit = CULPRIT if index == CULPRIT_INDEX else f"{index:07x}"
            run: dict[str, Any] = {"run_id": f"{commit}-{machine}", "created": 1_700_000_000 + 600 * index}
            run["tags"] = {"commit": commit, "machine": machine}
            scale = slowness * (2 if index % 50 == 10 else 1)
            layers = {LAYER: LAYER_NS * (1.4 if index >= CULPRIT_INDEX else 1), "/pooler/Gemm": OTHER_LAYER_NS}
            rows: list[dict[str, Any]] = [
                profile | {"latency_ns": {"p50": LATENCY_NS * scale * noise.uniform(0.97, 1.03)}}
            ]
            for name, time_ns in layers.items():
                cost = operator["time_ns"] | {"per_run": time_ns * scale * noise.uniform(0.97, 1.03)}
                rows.append(operator | {"name": f"fused_{index}_nchwc", "label": name, "time_ns": cost})
            text = "".join(json.dumps(row | run) + "\n" for row in rows)
            Path(f"history/{commit}-{machine}.jsonl").write_text(text, encoding="utf-8")


def write_strangers(real: list[dict[str, Any]]) -> None:
    """Far slower runs that are no part of that history: on a busy machine, of another model, and of another phase."""
    report, profile = (next(row for row in real if row["type"] == kind) for kind in ("report", "profile"))
    strangers: dict[str, Any] = {
        "busy": {"busy_machine": True, "tags": {"machine": "desktop"}},
        "model": {"tags": {"machine": "desktop", "model": "other"}},
        "phase": {"profile": "cpu prefill", "tags": {"machine": "desktop"}},
    }
    for name, fields in strangers.items():
        rows = [report, profile | {"latency_ns": {"p50": 100 * LATENCY_NS}}]
        text = "".join(json.dumps(row | fields | {"run_id": name}) + "\n" for row in rows)
        Path(f"history/{name}.jsonl").write_text(text, encoding="utf-8")


def test_the_manuals_queries_find_the_commit_and_the_layer(model: Path) -> None:
    Path("history").mkdir()
    real = real_rows(model)
    write_history(real)
    write_strangers(real)
    manual = (CHECKOUT / "docs/ci.md").read_text(encoding="utf-8")
    load, which_commit, which_layers, fleet = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    database = duckdb.connect()
    database.execute(load)
    assert database.sql("SELECT count(DISTINCT run_id) FROM history").fetchall() == [(10_003,)]

    steps = database.sql(which_commit).df()
    assert sorted(steps["machine"]) == sorted(SLOWNESS) and set(steps["commit"]) == {CULPRIT}
    assert list(steps["percent"]) == pytest.approx([40] * 4, abs=8)

    assert list(database.sql(which_layers).df()["layer"][:4]) == [LAYER] * 4

    machines = database.sql(fleet).df().query("model == 'net.onnx' and profile == 'cpu'").set_index("machine")
    assert machines["worst_ms"]["desktop"] < 3 * LATENCY_NS / 1e6
    assert machines["median_ms"]["here"] > 0
    expected = {machine: LATENCY_NS / 1e6 * slowness for machine, slowness in SLOWNESS.items()}
    assert machines["median_ms"].drop("here").to_dict() == pytest.approx(expected, rel=0.01)
