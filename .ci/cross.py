"""What the runs of other platforms' builds share."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MANIFESTS = {path.parent.name: json.loads(path.read_text()) for path in sorted(ROOT.glob("plugins/*/plugin.json"))}
ORT_PIN = json.loads((ROOT / "plugins/support/manifest/ort-pin.json").read_text())
LIVE = ["onnxruntime", "qnn", "openvino"]
HEAVY_NODE = "/body/heavy/Conv"


def require(holds: bool, what: str, evidence: object) -> None:
    if not holds:
        sys.exit(f"FAILED: {what}\n{evidence}")
    print(f"ok: {what}", flush=True)


def fetch_wheels(folder: Path, platform: str) -> dict[str, Path]:
    """This machine's pip gets the platform's pinned wheels, by the variable that names each. wmk checks the digests."""
    wheels = {}
    runtimes = [runtime for name in LIVE for runtime in MANIFESTS[name]["runtimes"] if "$include" not in runtime]
    for runtime in [ORT_PIN, *runtimes]:
        wheel = folder / runtime["wheels"][platform]["file"]
        if not wheel.exists():
            *_, python_tag, _, platform_tag = wheel.stem.split("-")
            tags = [f"--platform={platform_tag}", "--python-version=" + python_tag.removeprefix("cp")]
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:", *tags]
            subprocess.run([*pip, "-d", folder, f"{runtime['name']}=={runtime['version']}"], check=True)
        wheels[runtime["env"][0]] = wheel
    return wheels
