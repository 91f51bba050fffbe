"""Builds wmk and its plugins."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolchain import ROOT, Toolchain

LICENSES = [ROOT / "LICENSE-MIT", ROOT / "LICENSE-APACHE"]

Message = dict[str, Any]


@dataclass(frozen=True)
class Plugin:
    manifest: dict[str, Any]
    library: Path

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    @property
    def runs_models(self) -> bool:
        return "live" in self.manifest["capabilities"]


def run_builder(toolchain: Toolchain, *command: str | Path, cwd: Path = ROOT) -> bytes:
    """Runs cargo or maturin, which take the same flags."""
    flags = ["--locked", "--profile", toolchain.profile, "--target", toolchain.platform.rust_target]
    environment = os.environ | toolchain.variables | {"WMK_RELEASE": "1"}
    return subprocess.check_output([*command, *flags], cwd=cwd, env=environment)


def build(toolchain: Toolchain, package: str) -> list[Message]:
    output = run_builder(toolchain, "cargo", "build", "--package", package, "--message-format=json-render-diagnostics")
    return [json.loads(line) for line in output.splitlines()]


def build_executable(toolchain: Toolchain) -> bytes:
    [path] = (message["executable"] for message in build(toolchain, "wmk-cli") if message.get("executable"))
    return Path(path).read_bytes()


def build_plugins(toolchain: Toolchain, pattern: str = "*") -> list[Plugin]:
    libraries = {}
    paths = sorted(ROOT.glob(f"plugins/{pattern}/plugin.json"))
    for message in build(toolchain, f"wmk-plugin-{pattern}"):
        if message["reason"] == "compiler-artifact" and "cdylib" in message["target"]["kind"]:
            [library] = (file for file in message["filenames"] if file.endswith((".so", ".dll")))
            libraries[message["target"]["name"]] = Path(library)
        elif message["reason"] == "build-script-executed":
            paths += Path(message["out_dir"]).glob("plugin.json")
    # A build script writes the whole of a manifest that includes shared parts, and that one comes later.
    manifests = {manifest["name"]: manifest for manifest in (json.loads(path.read_bytes()) for path in paths)}
    return [
        Plugin(manifest | {"platform": toolchain.platform.name}, libraries["wmk_plugin_" + name.replace("-", "_")])
        for name, manifest in manifests.items()
    ]


def version() -> str:
    package = subprocess.check_output(["cargo", "pkgid", "wmk-cli"], cwd=ROOT, text=True)
    return package.strip().rsplit("@", 1)[1]
