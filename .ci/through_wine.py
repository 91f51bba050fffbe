"""Checks a model for Intel's and Qualcomm's NPUs from the Linux wmk, which starts Wine by itself.

`.ci/windows` starts it with that wmk, the folder that `tools/release/for-wine` filled, and its own cache folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cross import HEAVY_NODE, require

TARGETS = ["lunar-lake", "snapdragon-x-elite"]


def main() -> None:
    wmk, releases, cache = sys.argv[1:]
    with tempfile.TemporaryDirectory(prefix="wmk für Wine ") as name:
        folder = Path(name)
        # As a user has it: none of the Wine settings of the other steps, and only the runtimes from an earlier run.
        variables = {key: value for key, value in os.environ.items() if not key.startswith("WINE")}
        variables |= {"WMK_HOME": str(folder / "home"), "WMK_RELEASES": releases}
        variables["PATH"] = variables["PATH"].removesuffix(":/usr/lib/wine")
        runtimes = Path(cache, "runtimes")
        runtimes.mkdir(exist_ok=True)
        (folder / "home").mkdir()
        (folder / "home/runtimes").symlink_to(runtimes)
        shutil.copy(Path(cache, "model.onnx"), folder / "modèle un.onnx")

        def check(*arguments: str, **env: str) -> subprocess.CompletedProcess[str]:
            command = [wmk, "check", "-m", "modèle un.onnx", "--format", "json", *arguments]
            return subprocess.run(command, cwd=folder, env=variables | env, capture_output=True, text=True, check=False)

        no_wine = check("--target", "lunar-lake", PATH=name).stderr
        require("install Wine" in no_wine and "for-wine" not in no_wine, "a missing Wine is named alone", no_wine)
        no_build = check("--target", "lunar-lake", WMK_RELEASES=name).stderr
        require("for-wine" in no_build and "install Wine" not in no_build, "so is a missing Windows build", no_build)

        both = [f"--target={target}" for target in TARGETS]
        done = check(*both, "--require-accelerator")
        require(done.returncode == 0, "the Linux wmk checks Intel's chip beside Qualcomm's", done.stderr)
        report = json.loads(done.stdout)
        intel, qualcomm = report["profiles"]
        require(report["machine"] is None, "neither system is given as the whole report's", report["machine"])
        systems = [(profile["target"], profile["machine"]["os"]) for profile in (intel, qualcomm)]
        require(systems == list(zip(TARGETS, ["windows", "linux"], strict=True)), "one report has both", systems)
        require(intel["machine"]["os_version"] == "Wine", "it says that Wine stood in for Windows", intel["machine"])
        slowest = intel["operators"][0]
        require(HEAVY_NODE in slowest["source_nodes"], "Intel's estimate ranks the heavy node first", slowest)

        again = check("--no-cache")
        targets = [profile["target"] for profile in json.loads(again.stdout)["profiles"]]
        require("panther-lake" in targets, "with no --target, Intel's current chip is checked too", targets)
        require("Copying" not in again.stderr, "a second check copies nothing", again.stderr)
        # Wine's server outlives its last program by a few seconds, and writes to the prefix as it ends.
        prefix = {"WINEPREFIX": str(folder / "home/wine/prefix")}
        subprocess.run(["wineserver", "--wait"], env=variables | prefix, timeout=120, check=True)


if __name__ == "__main__":
    main()
