"""Builds the plugins, and describes a build."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LICENSES = [ROOT / "LICENSE-MIT", ROOT / "LICENSE-APACHE"]


@dataclass(frozen=True)
class Build:
    debug: bool
    target: str | None
    """Rust's name for another platform, or None for this one."""

    def flags(self) -> list[str]:
        """What cargo and maturin both take."""
        profile = "dev" if self.debug else "release"
        return ["--locked", "--profile", profile, *(["--target", self.target] if self.target else [])]

    def platform(self) -> str:
        """As manifests spell it, such as `linux-x86_64`."""
        triple = self.target or output_of("rustc", "--print", "host-tuple").decode().strip()
        architecture, _, system, *_ = triple.split("-")
        return f"{system.replace('darwin', 'macos')}-{architecture}"


@dataclass(frozen=True)
class Plugin:
    manifest: dict[str, Any]
    library: Path


def output_of(*command: str | Path, cwd: Path = ROOT) -> bytes:
    environment = os.environ | {"WMK_RELEASE": "1"}
    return subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, check=True).stdout


def build_plugins(build: Build) -> list[Plugin]:
    """The executable is left to maturin."""
    command = ["cargo", "build", *build.flags(), "--package=wmk-plugin-*"]
    libraries = {}
    paths = sorted(ROOT.glob("plugins/*/plugin.json"))
    for message in map(json.loads, output_of(*command, "--message-format=json-render-diagnostics").splitlines()):
        if message["reason"] == "compiler-artifact" and "cdylib" in message["target"]["kind"]:
            [library] = (file for file in message["filenames"] if file.endswith((".so", ".dll", ".dylib")))
            libraries[message["target"]["name"]] = Path(library)
        elif message["reason"] == "build-script-executed":
            paths += Path(message["out_dir"]).glob("plugin.json")
    # A build script writes the whole of a manifest that includes shared parts, and that one comes later.
    manifests = {manifest["name"]: manifest for manifest in (json.loads(path.read_bytes()) for path in paths)}
    return [
        Plugin(manifest | {"platform": build.platform()}, libraries["wmk_plugin_" + manifest["name"].replace("-", "_")])
        for manifest in manifests.values()
    ]
