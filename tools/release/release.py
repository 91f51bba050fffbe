#!/usr/bin/env python3
"""Builds the release: an archive for wmk, one for each plugin, and SHA256SUMS.

Every archive unpacks into `wmk/`, so unpacking wmk's and any plugins' in one place gives a working copy.
"""

import argparse
import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LICENSES = ["LICENSE-MIT", "LICENSE-APACHE"]
COMPLETIONS = {"bash": "wmk.bash", "zsh": "_wmk", "fish": "wmk.fish", "powershell": "_wmk.ps1", "elvish": "wmk.elv"}
# A fixed date makes an archive depend on its files alone. Zip has none before 1980.
DATE = (1980, 1, 1, 0, 0, 0)
TIMESTAMP = 315532800

Files = dict[str, bytes]


def output_of(*command: str | Path, **env: str) -> bytes:
    return subprocess.run(command, cwd=ROOT, env=os.environ | env, stdout=subprocess.PIPE, check=True).stdout


def build() -> dict[str, Path]:
    """Returns the executable and the libraries, by the name of their cargo target."""
    command = ["cargo", "build", "--release", "--locked", "--workspace", "--message-format=json-render-diagnostics"]
    built = {}
    for message in map(json.loads, output_of(*command, WMK_RELEASE="1").splitlines()):
        if message.get("executable"):
            built[message["target"]["name"]] = Path(message["executable"])
        elif message["reason"] == "compiler-artifact" and "cdylib" in message["target"]["kind"]:
            [library] = (file for file in message["filenames"] if file.endswith((".so", ".dll", ".dylib")))
            built[message["target"]["name"]] = Path(library)
    return built


def read(*paths: str) -> Files:
    return {path: (ROOT / path).read_bytes() for path in paths}


def write_zip(path: Path, files: Files) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name, DATE), content, zipfile.ZIP_DEFLATED)


def write_tar(path: Path, files: Files) -> None:
    with gzip.GzipFile(path, "wb", mtime=TIMESTAMP) as stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime, entry.mode = len(content), TIMESTAMP, 0o755 if name == "wmk/wmk" else 0o644
            archive.addfile(entry, io.BytesIO(content))


def pack(stem: Path, platform: str, folder: str, files: Files) -> Path:
    suffix, write = (".zip", write_zip) if platform.startswith("windows") else (".tar.gz", write_tar)
    path = stem.with_name(f"{stem.name}-{platform}{suffix}")
    write(path, {f"{folder}/{name}": content for name, content in (files | read(*LICENSES)).items()})
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist", help="where to write (default: dist)")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    built = build()
    wmk = built["wmk"]
    with tempfile.TemporaryDirectory() as home:
        about = json.loads(output_of(wmk, "plugin", "list", "--format", "json", WMK_HOME=home))
    platform = about["platform"]

    docs = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*") if path.is_file()]
    files = {wmk.name: wmk.read_bytes()} | read("README.md", *docs)
    files |= {f"completions/{name}": output_of(wmk, "completions", shell) for shell, name in COMPLETIONS.items()}
    archives = [pack(folder / f"wmk-{about['version']}", platform, "wmk", files)]

    for path in sorted(ROOT.glob("plugins/*/plugin.json")):
        manifest = json.loads(path.read_bytes()) | {"platform": platform}
        name = manifest["name"]
        library = built["wmk_plugin_" + name.replace("-", "_")]
        files = {library.name: library.read_bytes(), path.name: json.dumps(manifest, indent=2).encode() + b"\n"}
        stem = folder / f"wmk-plugin-{name}-{manifest['version']}"
        archives.append(pack(stem, platform, f"wmk/plugins/{name}", files))

    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in archives)
    (folder / "SHA256SUMS").write_bytes(sums.encode())
    for path in archives:
        print(f"{path.stat().st_size / 1e6:5.1f} MB  {path}")


if __name__ == "__main__":
    main()
