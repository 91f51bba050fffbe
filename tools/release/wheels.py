"""Builds the wheels: `wmk-profiler` with maturin, one for each plugin that it doesn't hold, and the guests'."""

import json
import runpy
import shutil
import tempfile
import zipfile
from pathlib import Path

from archives import write_zip
from cargo import LICENSES, Plugin, run_builder, version
from guests import GUESTS, Guest
from platforms import OLDEST_GLIBC
from toolchain import PROGRAMS, ROOT, Toolchain

# First-party plugins are packed by the script that `wmk plugin new` gives to partners.
PACKER = runpy.run_path(str(ROOT / "host/scaffold/build_wheel.py"))


def build_wheels(folder: Path, toolchain: Toolchain, plugins: list[Plugin]) -> list[Path]:
    """Returns the wheel of `wmk-profiler` first."""
    [baseline] = (plugin for plugin in plugins if plugin.manifest.get("provider", {}).get("baseline"))
    extras = [plugin for plugin in plugins if plugin is not baseline]
    # maturin fails if the executable needs a later glibc than this.
    manylinux = ["--compatibility", "manylinux_" + OLDEST_GLIBC.replace(".", "_"), "--auditwheel=check"]
    flags = [] if toolchain.platform.is_windows else manylinux
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "python")
        built = Path(scratch, "built")
        stage(project, baseline, extras)
        run_builder(toolchain, PROGRAMS / "maturin", "build", *flags, "--out", built, cwd=project)
        [wheel] = built.iterdir()
        main = Path(shutil.copy(wheel, folder))
    tag = main.stem.rsplit("-", 1)[1]
    return [main, *(PACKER["write_wheel"](folder, it.manifest, [it.library, *LICENSES], tag) for it in extras)]


def executable_in(wheel: Path) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        [entry] = (name for name in archive.namelist() if ".data/scripts/" in name)
        return archive.read(entry)


def pip_version() -> str:
    """A hyphen, as in `1.2.0-rc.1`, would split a wheel's name."""
    return version().replace("-", "")


def stage(project: Path, baseline: Plugin, extras: list[Plugin]) -> None:
    """Copies the Python project, and adds what depends on the plugins."""
    shutil.copytree(ROOT / "python", project, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    for license_file in LICENSES:
        shutil.copy(license_file, project)
    for name, content in PACKER["plugin_files"](baseline.manifest, [baseline.library]).items():
        path = project / "wmk_profiler.data/data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    pins = {plugin.name: [f"wmk-plugin-{plugin.name}=={plugin.manifest['version']}"] for plugin in extras}
    pins["all"] = [pin for [pin] in pins.values()]
    pins |= {guest.extra: [f"{guest.package}=={pip_version()}"] for guest in GUESTS}
    settings = (project / "pyproject.toml").read_text(encoding="utf-8")
    settings = settings.replace('"../host/Cargo.toml"', json.dumps(str(ROOT / "host/Cargo.toml")))
    settings += "".join(f"{extra} = {json.dumps(wheels)}\n" for extra, wheels in pins.items())
    (project / "pyproject.toml").write_text(settings, encoding="utf-8")


def write_guest_wheel(folder: Path, guest: Guest, archives: list[Path]) -> Path:
    """It holds only data, so it installs on any platform."""
    stem = f"{guest.package.replace('-', '_')}-{pip_version()}"
    metadata = f"Metadata-Version: 2.1\nName: {guest.package}\nVersion: {pip_version()}\nSummary: {guest.summary}\n"
    files = {f"{stem}.data/data/share/wmk/releases/{archive.name}": archive.read_bytes() for archive in archives}
    files[f"{stem}.dist-info/METADATA"] = metadata.encode()
    files[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: wmk\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{path},sha256={PACKER['digest'](content)},{len(content)}\n" for path, content in files.items()]
    files[record] = "".join([*rows, f"{record},,\n"]).encode()
    wheel = folder / f"{stem}-py3-none-any.whl"
    write_zip(wheel, files)
    return wheel
