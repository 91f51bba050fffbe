"""Builds the wheels: `wmk-profiler` with maturin, and one for each plugin that it doesn't hold."""

import json
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

from cargo import LICENSES, ROOT, Build, Plugin, output_of

# First-party plugins are packed by the script that `wmk plugin new` gives to partners.
PACKER = runpy.run_path(str(ROOT / "host/scaffold/build_wheel.py"))


def build_wheels(folder: Path, build: Build, plugins: list[Plugin]) -> list[Path]:
    """Returns the wheel of `wmk-profiler` first."""
    [baseline] = (plugin for plugin in plugins if plugin.manifest.get("provider", {}).get("baseline"))
    extras = [plugin for plugin in plugins if plugin is not baseline]
    with tempfile.TemporaryDirectory() as scratch:
        project, built = Path(scratch, "python"), Path(scratch, "built")
        stage(project, baseline, extras)
        output_of(sys.executable, "-m", "maturin", "build", *build.flags(), "--out", built, cwd=project)
        [wheel] = built.iterdir()
        main = Path(shutil.copy(wheel, folder))
    # maturin has worked out the oldest system that this toolchain's output runs on.
    tag = main.stem.rsplit("-", 1)[1]
    return [main, *(PACKER["write_wheel"](folder, it.manifest, [it.library, *LICENSES], tag) for it in extras)]


def stage(project: Path, baseline: Plugin, extras: list[Plugin]) -> None:
    """Copies the Python project, and adds what depends on the plugins."""
    shutil.copytree(ROOT / "python", project, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    for license_file in LICENSES:
        shutil.copy(license_file, project)
    for name, content in PACKER["plugin_files"](baseline.manifest, [baseline.library]).items():
        path = project / "wmk_profiler.data/data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    pins = {it.manifest["name"]: [f"wmk-plugin-{it.manifest['name']}=={it.manifest['version']}"] for it in extras}
    pins["all"] = [pin for [pin] in pins.values()]
    settings = (project / "pyproject.toml").read_text(encoding="utf-8")
    settings = settings.replace('"../host/Cargo.toml"', json.dumps(str(ROOT / "host/Cargo.toml")))
    settings += "".join(f"{extra} = {json.dumps(wheels)}\n" for extra, wheels in pins.items())
    (project / "pyproject.toml").write_text(settings, encoding="utf-8")
