#!/usr/bin/env python3
"""Builds the release: a wheel and an archive for wmk and for each plugin, and SHA256SUMS. It publishes nothing."""

import argparse
import hashlib
import importlib.util
import subprocess
import sys
from pathlib import Path

from archives import build_archives
from cargo import ROOT, Build, build_plugins
from wheels import build_wheels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist", help="where to write (default: dist)")
    parser.add_argument("--debug", action="store_true", help="don't optimise: quick to build, and only for testing")
    parser.add_argument("--target", metavar="TRIPLE", help="cross-build for this Rust target; gives wheels only")
    arguments = parser.parse_args()
    if importlib.util.find_spec("maturin") is None:
        sys.exit(f"the wheels are built with maturin; install it: {sys.executable} -m pip install maturin")
    folder, build = arguments.folder, Build(arguments.debug, arguments.target)
    folder.mkdir(parents=True, exist_ok=True)

    plugins = build_plugins(build)
    built = build_wheels(folder, build, plugins)
    # An archive has shell completions, which only a running wmk can write.
    if build.target is None:
        built += build_archives(folder, build.platform(), built[0], plugins)

    # The folder may also hold the files of another platform's build.
    packages = sorted(path for path in folder.glob("wmk[-_]*") if path.suffix in (".whl", ".gz", ".zip"))
    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in packages)
    (folder / "SHA256SUMS").write_bytes(sums.encode())
    for path in built:
        print(f"{path.stat().st_size / 1e6:5.1f} MB  {path}")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{' '.join(map(str, error.cmd))} failed; its messages are above")
