"""Runs the Windows build under Wine. `.ci/windows` starts it with the build's folder and its own cache folder.

Every path that wmk sees has a space and a letter beyond ASCII.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import npu_models
from cross import HEAVY_NODE, LIVE, MANIFESTS, ROOT, fetch_wheels, require

MODEL = "modèle un.onnx"
COMPILER = "x86_64-w64-mingw32-gcc"


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


class Wmk:
    """A copy of wmk.exe with no plugins, in a folder of its own."""

    def __init__(self, built: Path, folder: Path, variables: dict[str, str]) -> None:
        self.built, self.folder = built, folder
        self.env = {**os.environ, **variables, "WMK_HOME": windows_path(folder / "données")}
        self.executable = shutil.copy(built / "wmk.exe", folder)

    def run(self, *arguments: str, status: int = 0, **env: str) -> subprocess.CompletedProcess[str]:
        command = ["wine64", self.executable, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env | env, capture_output=True, text=True, timeout=1200, check=False
        )
        if done.returncode != status:
            sys.exit(f"FAILED: wmk {' '.join(arguments)} exited with {done.returncode}\n{done.stdout}\n{done.stderr}")
        return done

    def json(self, *arguments: str) -> dict[str, Any]:
        return dict(json.loads(self.run(*arguments, "--format", "json").stdout))

    def workers(self) -> list[str]:
        """The ids of this copy's worker processes."""
        listing = subprocess.run(["ps", "-eo", "pid,args"], capture_output=True, text=True, check=True).stdout
        ours = (line for line in listing.splitlines() if self.folder.name in line and "__worker" in line)
        return [line.split()[0] for line in ours]


def check_installing(wmk: Wmk) -> None:
    libraries = [windows_path(wmk.built / f"wmk_plugin_{name}.dll") for name in MANIFESTS]
    wmk.run("plugin", "install", *libraries)
    wmk.run("plugin", "remove", "taichi")
    again = wmk.run("plugin", "install", *libraries).stdout
    require(again.count("in place of") == len(MANIFESTS) - 1, "plugins are installed, removed and replaced", again)
    doctor = wmk.json("doctor", "--timeout", "300")
    devices = {entry["name"]: [device["kind"] for device in entry["devices"] or []] for entry in doctor["plugins"]}
    require(devices["onnxruntime"] == ["cpu"] and "emulator" in devices["qnn"], "doctor finds the devices", doctor)


def check_profiling(wmk: Wmk) -> None:
    model = windows_path(wmk.folder / MODEL)
    subprocess.run(["wine64", wmk.built / "examples/write_sample.exe", model], check=True)
    providers = ["--ep", "cpu", "--ep", "qnn:emulator", "--ep", "openvino:cpu"]
    cpu, qnn, openvino = wmk.json("perf", "--profile", "-m", model, "--iterations", "5", *providers)["profiles"]
    for profile in cpu, openvino:
        slowest = profile["operators"][0]
        require(HEAVY_NODE in slowest["source_nodes"], f"{profile['plugin']} ranks the heavy node first", slowest)
    has_cycles = any(operator["cycles"] and HEAVY_NODE in operator["name"] for operator in qnn["operators"])
    require(has_cycles and qnn["device"]["emulated"], "qnn:emulator counts the heavy node's cycles", qnn)

    [raw] = wmk.folder.glob("artifacts/raw/*/onnxruntime-*")
    [again] = wmk.json("analyze", windows_path(raw))["profiles"]
    live, read = ([operator["name"] for operator in profile["operators"]] for profile in (cpu, again))
    require(live == read, "analyze gives the same operators from the raw folder", read)

    without = wmk.env["WINEDLLOVERRIDES"] + ";msvcp140=d"
    message = wmk.run("perf", "-m", model, "--ep", "cpu", status=3, WINEDLLOVERRIDES=without).stderr
    require("Visual C++" in message, "a missing Visual C++ runtime is named", message)


def check_windows_packages(wmk: Wmk) -> None:
    """Entries in the registry and empty folders stand in for Windows ML's packages."""
    repository = r"HKCU\Software\Classes\Local Settings\Software\Microsoft\Windows\CurrentVersion\AppModel\Repository"
    name = "Microsoft.WinML.AMD.NPU.EP.Framework.2"
    newest = f"{name}_1.8.80.0_x64__8wekyb3d8bbwe"
    removed = f"{name}_1.8.90.0_x64__8wekyb3d8bbwe"
    installed = [f"{name}_1.8.9.0_x64__8wekyb3d8bbwe", newest, f"{name}_9.0.0.0_x64__otherpublisher"]
    for package in [*installed, removed]:
        folder = wmk.folder / "WindowsApps" / package
        if package in installed:
            folder.mkdir(parents=True)
        value = ["/v", "PackageRootFolder", "/d", windows_path(folder), "/f"]
        add = ["wine64", "reg", "add", rf"{repository}\Packages\{package}", *value]
        subprocess.run(add, capture_output=True, check=True)
    try:
        doctor = wmk.json("doctor", "--timeout", "300")
    finally:
        subprocess.run(["wine64", "reg", "delete", repository, "/f"], capture_output=True, check=True)
    [ryzenai] = (plugin for plugin in doctor["plugins"] if plugin["name"] == "ryzenai")
    require(newest in json.dumps(ryzenai["runtimes"]), "the newest of AMD's Windows ML packages is found", ryzenai)


def codes(profile: dict[str, Any]) -> set[str]:
    return {finding["code"] for finding in profile["findings"]}


def check_npu_estimates(wmk: Wmk) -> None:
    """Intel's real NPU compiler, which only the Windows wheel has."""
    targets = [target["name"] for target in MANIFESTS["openvino"]["targets"]]
    named = [word for target in targets for word in ("--target", target)]
    profiles = wmk.json("check", "-m", MODEL, "--require-accelerator", *named)["profiles"]
    require([profile["target"] for profile in profiles] == targets, "check gives a profile for each chip", profiles)
    for profile in profiles:
        slowest, budget = profile["operators"][0], profile["budget"]
        is_estimate = profile["device"]["simulated"] and slowest["time_basis"] == "estimated"
        is_heavy = HEAVY_NODE in slowest["source_nodes"] and slowest["precision"] == "fp16"
        require(is_estimate and is_heavy, f"{profile['target']}'s estimate ranks the heavy node first", slowest)
        unaccounted = sum(part["share"] for part in budget["parts"] if part["kind"] == "unaccounted")
        require(budget["overlap_ns"] == 0 and unaccounted < 0.01, "its layers add up to its latency", budget)

    [one_tile] = wmk.json("check", "-m", MODEL, "--target", "4000", "--ep-options", "NPU_TILES=1")["profiles"]
    on_one, on_all = (profile["budget"]["total_ns"] for profile in (one_tile, profiles[targets.index("lunar-lake")]))
    require(on_one > on_all, "an option reaches the compiler: one tile is slower than four", (on_one, on_all))

    [lookup] = wmk.json("check", "-m", "lookup.onnx", "--target", "lunar-lake")["profiles"]
    names = [operator["name"] for operator in lookup["operators"]]
    require(npu_models.ODD_NAME in names, "a name that breaks the compiler's JSON is read whole", names)
    require("lookup_overestimated" in codes(lookup), "a look-up's estimate is flagged", lookup["findings"])


def check_npu_takes_ir(wmk: Wmk) -> None:
    [ir] = wmk.json("check", "-m", "tanh.xml", "--target", "lunar-lake")["profiles"]
    require(any(row["op_type"] == "Tanh" for row in ir["operators"]), "OpenVINO IR with a dynamic batch compiles", ir)


def check_npu_refusals(wmk: Wmk) -> None:
    for model, cause in [("unique.onnx", "index_element_type"), ("det.onnx", "No conversion rule")]:
        check = ["check", "-m", model, "--target", "lunar-lake"]
        [profile] = wmk.json(*check)["profiles"]
        roots = [root for found in profile["placement"]["causes"] for root in found["roots"]]
        is_refused = cause in profile["compiled"]["refusal"]
        require(is_refused and roots == ["culprit"], f"{model} is refused, for its one node", profile)
        wmk.run(*check, "--require-accelerator", status=1)
    option = ["--ep-options", "NPU_COMPILATION_MODE_PARAMS=no-such-pass=1"]
    message = wmk.run("check", "-m", MODEL, "--target", "lunar-lake", *option, status=2).stderr
    require("no-such-pass" in message, "a bad option is named from the compiler's log, and is no refusal", message)


def check_duration(wmk: Wmk) -> None:
    perf = ["perf", "-m", MODEL, "--ep", "cpu", "--iterations", "2", "--duration", "2", "--format", "json"]
    [profile] = json.loads(wmk.run(*perf).stdout)["profiles"]
    require(profile["sustained"]["runs"] > 0 and not profile["energy"], "Wine has no energy counter", profile)
    monitor = wmk.folder / "sys/class/hwmon/hwmon0"
    monitor.mkdir(parents=True)
    (monitor / "power1_input").write_text("4000000\n")
    [profile] = json.loads(wmk.run(*perf, WMK_DEVICE_TREE="sys").stdout)["profiles"]
    require([it["watts"] for it in profile["energy"]] == [4], "a stand-in sensor is read", profile["energy"])


def check_faults(wmk: Wmk) -> None:
    (wmk.folder / "run.log").write_text("faulty log\nconv relu\nend\n")
    analyze = ["analyze", "run.log", "--plugin-dir", windows_path(wmk.built / "examples"), "--plugin", "faulty"]
    wmk.run(*analyze)
    for fault, words in [("panic", "panicked"), ("segfault", "crashed"), ("hang", "timed out")]:
        message = wmk.run(*analyze, "--timeout", "10", status=4, WMK_FAULT=fault).stderr
        require(words in message and not wmk.workers(), f"a {fault} is an error, and leaves no worker", message)

    env = wmk.env | {"WMK_FAULT": "hang"}
    with subprocess.Popen(["wine64", wmk.executable, *analyze], cwd=wmk.folder, env=env) as parent:
        time.sleep(10)
        hanging = wmk.workers()
        parent.kill()
    deadline = time.monotonic() + 30
    while wmk.workers() and time.monotonic() < deadline:
        time.sleep(0.2)
    require(bool(hanging) and not wmk.workers(), "a worker ends when wmk is killed", (hanging, wmk.workers()))


def check_conformance(wmk: Wmk) -> None:
    wmk.run("plugin", "new", "acme", "--lang", "c")
    subprocess.run(["make", "-s", "-C", wmk.folder / "acme", "OS=Windows_NT", f"CC={COMPILER}"], check=True)
    frozen = ROOT / "conformance/frozen-v1/plugin.c"
    subprocess.run([COMPILER, "-shared", "-o", wmk.folder / "wmk_plugin_frozen.dll", frozen], check=True)
    for plugin in [".\\acme", "wmk_plugin_frozen.dll", *MANIFESTS]:
        report = wmk.json("conformance", plugin, "--timeout", "120", *(["--live"] if plugin in LIVE else []))
        passed = {check["id"] for check in report["checks"] if check["status"] == "passed"}
        last = "live-operators" if plugin in LIVE else "work-folder"
        require(last in passed, f"{report['plugin']} passes {len(passed)} conformance checks", report)


def main() -> None:
    built, cache = map(Path, sys.argv[1:])
    wheels = fetch_wheels(cache / "wheels", "windows-x86_64")
    variables = {variable: windows_path(wheel) for variable, wheel in wheels.items()}
    with tempfile.TemporaryDirectory(prefix="wmk für Windows ") as folder:
        wmk = Wmk(built, Path(folder), variables)
        check_installing(wmk)
        check_profiling(wmk)
        check_windows_packages(wmk)
        check_duration(wmk)
        npu_models.write_all(wmk.folder)
        check_npu_estimates(wmk)
        check_npu_refusals(wmk)
        check_faults(wmk)
        check_conformance(wmk)
        check_npu_takes_ir(wmk)


if __name__ == "__main__":
    main()
