#!/usr/bin/env python3
"""Packs a built wmk plugin as a wheel, which users of `pip install wmk-profiler` install with pip.

The wheel puts the plugin in `share/wmk/plugins/` of the Python environment, where that environment's wmk finds it.
"""

import argparse
import base64
import csv
import hashlib
import io
import json
import platform
import re
import sys
import sysconfig
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

# A fixed date makes a wheel depend on its files alone. Zip has none before 1980.
DATE = (1980, 1, 1, 0, 0, 0)


def wheel_tag() -> str:
    """This machine's platform. A library built on Linux runs with this glibc or any later one."""
    tag = re.sub(r"[-.]", "_", sysconfig.get_platform())
    libc, version = platform.libc_ver()
    return tag.replace("linux", "manylinux_" + version.replace(".", "_")) if libc == "glibc" else tag


def plugin_files(manifest: Mapping[str, Any], files: Iterable[Path]) -> dict[str, bytes]:
    """The files of the plugin's folder, by their path within the Python environment."""
    contents = {file.name: file.read_bytes() for file in files}
    contents["plugin.json"] = json.dumps(manifest, indent=2).encode() + b"\n"
    return {f"share/wmk/plugins/{manifest['name']}/{name}": content for name, content in contents.items()}


def write_wheel(folder: Path, manifest: Mapping[str, Any], files: Iterable[Path], tag: str) -> Path:
    name, version = f"wmk-plugin-{manifest['name']}", manifest["version"].replace("-", "")
    if not re.fullmatch(r"\d+\.\d+\.\d+((a|alpha|b|beta|rc|dev)\.?\d*)?", version):
        sys.exit(f"pip can't take the version {manifest['version']}; use one such as 1.2.0 or 1.2.0-rc.1")
    stem = f"{re.sub(r'[-_]+', '_', name)}-{version}"
    summary = " ".join(manifest.get("description", "").split())
    contents = {f"{stem}.data/data/{path}": content for path, content in plugin_files(manifest, files).items()}
    for file, text in {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {summary}\n",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: wmk\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n",
    }.items():
        contents[f"{stem}.dist-info/{file}"] = text.encode()

    record, record_path = io.StringIO(), f"{stem}.dist-info/RECORD"
    rows = [(path, f"sha256={digest(content)}", str(len(content))) for path, content in contents.items()]
    csv.writer(record).writerows([*rows, (record_path, "", "")])
    contents[record_path] = record.getvalue().encode()

    wheel = folder / f"{stem}-py3-none-{tag}.whl"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in contents.items():
            entry = zipfile.ZipInfo(path, DATE)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


def digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="the plugin's library, and any other file that it needs")
    parser.add_argument("--out", type=Path, default=Path("dist"), help="where to write (default: dist)")
    parser.add_argument("--tag", default=wheel_tag(), help="the platform, such as win_arm64 (default: %(default)s)")
    arguments = parser.parse_args()
    try:
        manifest = json.loads(Path(__file__).with_name("plugin.json").read_bytes())
        library = "wmk_plugin_" + manifest["name"].replace("-", "_")
        if not any(file.stem.removeprefix("lib") == library for file in arguments.files):
            sys.exit(f"none of the files is the library {library}; build it, and name it here")
        print(write_wheel(arguments.out, manifest, arguments.files, arguments.tag))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}")


if __name__ == "__main__":
    main()
