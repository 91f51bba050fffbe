import gc
import html
import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy
import pytest
import wmk_profiler as wmk
from conftest import CHECKOUT, write_model
from wmk_profiler import _options

import onnx

CAPTURE = CHECKOUT / "plugins/onnxruntime/samples/control_flow.json"


def test_perf_gives_operators_as_a_frame_and_leaves_no_files(model: Path, working_directory: Path) -> None:
    report = wmk.perf(model, profile=True, ep="cpu", iterations=5, tag={"commit": "a=b"})
    frame = report.operators()
    [profile] = report.data["profiles"]
    assert list(frame["time_ns.total"]) == [operator["time_ns"]["total"] for operator in profile["operators"]]
    assert set(frame["calls"]) == {5} and not frame["emulated"].any()
    assert "/conv.1/Conv" in frame["source_nodes"].sum()
    assert report.profiles[0].latency_ns == profile["latency_ns"]["p50"]
    assert report.data["tags"] == {"commit": "a=b"}
    assert "/conv.1/Conv" in str(report)

    folder = report.path.parent
    del report
    gc.collect()
    assert not folder.exists() and not list(working_directory.iterdir())


def test_a_duration_gives_windows_and_energy_from_stand_in_sensors(
    model: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monitor = tmp_path / "sys/class/hwmon/hwmon0"
    monitor.mkdir(parents=True)
    (monitor / "name").write_text("board\n")
    (monitor / "power1_input").write_text("4000000\n")
    monkeypatch.setenv("WMK_DEVICE_TREE", str(tmp_path / "sys"))
    [profile] = wmk.perf(model, profile=True, ep="cpu", iterations=2, duration=2).profiles
    windows = profile.windows()
    assert profile.sustained and windows["runs"].sum() == profile.sustained["runs"]
    assert set(windows["power.hwmon:board:power1"].dropna()) == {4} and windows["stand_in"].all()
    assert [(energy["watts"], energy["idle_watts"]) for energy in profile.energy] == [(4, 4)]
    assert profile.memory_peak and profile.operators()["memory_bytes"].max() == profile.memory_peak["bytes"]


def test_arrays_are_the_models_inputs_whatever_their_layout(model: Path) -> None:
    transposed = numpy.ones((32, 32, 16, 3), numpy.float32).T
    report = wmk.perf(model, ep="cpu", iterations=2, inputs={"file": transposed})
    assert report.data["model"]["inputs"][0]["shape"] == [3, 16, 32, 32]
    with pytest.raises(wmk.UsageError, match="file"):
        wmk.perf(model, ep="cpu", inputs={"file": numpy.ones((1, 2), numpy.float32)})
    with pytest.raises(wmk.UsageError, match="not an array of numbers"):
        wmk.perf(model, ep="cpu", inputs={"file": [[1.0], [1.0, 2.0]]})


def test_a_list_of_inputs_gives_several_samples(model: Path) -> None:
    samples = [{"file": numpy.full((1, 16, 32, 32), value, numpy.float32)} for value in range(1, 12)]
    [comparison] = wmk.diff(model, model, ep="cpu", iterations=1, rounds=2, inputs=iter(samples)).comparisons
    assert (comparison["accuracy"]["samples"], comparison["accuracy"]["seeded"]) == (11, False)
    with pytest.raises(wmk.UsageError, match="no sample"):
        wmk.perf(model, ep="cpu", inputs=[])


def test_a_tilde_is_the_home_folder_and_save_makes_folders(
    model: Path, working_directory: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("HOME", str(model.parent))
    monkeypatch.setenv("USERPROFILE", str(model.parent))
    report = wmk.perf("~/net.onnx", ep="cpu", iterations=1, output="~/x.json")
    assert report.path == model.parent / "x.json"
    report.save("~/new/folder/y.json")
    assert wmk.load("~/new/folder/y.json").data == report.data
    assert not list(working_directory.iterdir())


def test_check_names_the_node_that_falls_back_and_its_gate_keeps_the_report(tmp_path: Path) -> None:
    model = write_model(tmp_path / "split.onnx", layers=1, fallback=True)
    with pytest.raises(wmk.GateFailed) as failure:
        wmk.check(model, target="snapdragon-x-elite", require_accelerator=True)
    assert isinstance(failure.value.result, wmk.Report)
    placement = failure.value.result.profiles[0].placement
    assert placement is not None and placement["causes"][0]["roots"] == ["/head"]


def test_diff_takes_reports_and_finds_the_added_layers(model: Path, tmp_path: Path) -> None:
    deeper = write_model(tmp_path / "deeper.onnx", layers=4)
    before, after = (wmk.perf(it, profile=True, ep="cpu", iterations=5, output="same.json") for it in (model, deeper))
    changes = wmk.diff(before, after).operators()
    assert "added" in set(changes["status"]) and "removed" not in set(changes["status"])
    assert len(changes["after.operators"].sum()) == len(before.operators()) + 2


def test_sweep_gives_a_row_for_each_setting(model: Path) -> None:
    sweep = wmk.sweep(model, {"batch": range(1, 3)}, ep="cpu", iterations=3, output="sweep.json")
    assert sorted(sweep.settings()["values.batch"]) == ["1", "2"]
    assert sweep.best and all(values["batch"] in ("1", "2") for values in sweep.best)
    assert isinstance(wmk.load("sweep.json"), wmk.Sweep)


@pytest.mark.parametrize("command", ["perf", "check", "fix", "analyze", "diff", "sweep"])
def test_every_typed_option_is_a_flag_of_its_command(command: str) -> None:
    options = getattr(_options, f"{command.title()}Options").__optional_keys__ - {"inputs"}
    manual = subprocess.check_output([wmk.executable(), command, "--help"], encoding="utf-8")
    assert {f"--{name.replace('_', '-')}" for name in options} <= set(re.findall(r"--[a-z-]+", manual))


def test_fix_saves_a_file_that_needs_no_overrides_and_raises_where_a_goal_is_missed(model: Path) -> None:
    report = wmk.fix(model, "fixed.onnx", ep="cpu", batch_size=2)
    assert report.fix and report.fix["reached"] and [step["code"] for step in report.fix["steps"]] == ["fix_shapes"]
    assert onnx.load("fixed.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_value == 2
    with pytest.raises(wmk.GateFailed, match="no output has class scores") as failure:
        wmk.fix(model, "again.onnx", ep="cpu", min_agreement=90)
    assert isinstance(failure.value.result, wmk.Report) and Path("again.onnx").is_file()


def test_a_notebook_gets_the_whole_page_in_a_frame() -> None:
    shutil.copy(CAPTURE, "-dash.json")
    report = wmk.analyze("-dash.json")
    frame = report._repr_html_()
    assert frame is not None and html.unescape(frame.split('"')[1]) == report.html
    assert report.html.startswith("<!doctype html>")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_report_loads_and_draws_its_page(encoding: str) -> None:
    report = wmk.analyze(CAPTURE)
    Path("saved.json").write_text(json.dumps(report.data), encoding=encoding)
    loaded = wmk.load("saved.json")
    assert isinstance(loaded, wmk.Report) and loaded.operators().equals(report.operators())
    loaded.save("page.html")
    assert Path("page.html").read_text(encoding="utf-8").startswith("<!doctype html>")


def test_a_result_outlives_pickling() -> None:
    copy = pickle.loads(pickle.dumps(wmk.analyze(CAPTURE)))
    gc.collect()
    wmk.diff(copy, copy).save("diff.json")
    assert isinstance(wmk.load("diff.json"), wmk.Diff)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not JSON"),
        (b"\x1f\x8b\x08\x00\xff\xfe", "not JSON"),
        (b"[1]", "not written by wmk"),
        (b'{"wmk_version": "9", "schema_version": "2.0.0", "profiles": []}', "Update"),
    ],
)
def test_load_says_why_a_file_is_no_result(content: bytes, words: str) -> None:
    Path("file.json").write_bytes(content)
    with pytest.raises(wmk.UsageError, match=words):
        wmk.load("file.json")


def test_each_exit_status_has_its_exception(model: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    wmk.analyze(CAPTURE, output="earlier.json")
    with pytest.raises(wmk.UsageError, match=r"gone\.onnx") as failure:
        wmk.perf("gone.onnx", ep="cpu", output="earlier.json")
    assert failure.value.result is None
    with pytest.raises(wmk.UsageError, match="--iteration"):
        wmk.perf(model, iteration=3)  # type: ignore[call-arg]
    with pytest.raises(wmk.RunFailed, match="timed out"):
        wmk.perf(model, ep="cpu", timeout=0.0001)
    monkeypatch.setenv("WMK_HOME", "empty")
    with pytest.raises(wmk.Unavailable, match="onnxruntime"):
        wmk.perf(model, ep="cpu", offline=True)
    with pytest.raises(wmk.WmkError, match="offline"):
        wmk.perf("some-org/some-model", ep="cpu", offline=True)
    monkeypatch.setenv("WMK_EXECUTABLE", "gone")
    with pytest.raises(wmk.Unavailable, match="WMK_EXECUTABLE"):
        wmk.analyze(CAPTURE)
