"""Writes the archives. Each unpacks into `wmk/`, so wmk's and any plugins' in one place give a working copy."""

import gzip
import hashlib
import io
import json
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

from cargo import LICENSES, Plugin, version
from platforms import WINDOWS_X64, Platform
from toolchain import ROOT, Toolchain, wine_shim

COMPLETIONS = {"bash": "wmk.bash", "zsh": "_wmk", "fish": "wmk.fish", "powershell": "_wmk.ps1", "elvish": "wmk.elv"}
# A fixed date makes an archive depend on its files alone. Zip has none before 1980.
DATE = (1980, 1, 1, 0, 0, 0)
TIMESTAMP = 315532800

Files = dict[str, bytes]


def write_zip(path: Path, files: Files) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name, DATE)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def write_tar(path: Path, files: Files) -> None:
    stream = gzip.GzipFile(path, "wb", compresslevel=6, mtime=TIMESTAMP)
    with stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mtime = TIMESTAMP
            entry.mode = 0o755 if name == "wmk/wmk" else 0o644
            archive.addfile(entry, io.BytesIO(content))


def pack(stem: Path, platform: Platform, folder: str, files: Files) -> Path:
    suffix, write = (".zip", write_zip) if platform.is_windows else (".tar.gz", write_tar)
    path = stem.with_name(f"{stem.name}-{platform.name}{suffix}")
    files = files | {file.name: file.read_bytes() for file in LICENSES}
    write(path, {f"{folder}/{name}": content for name, content in files.items()})
    return path


def pack_wmk(folder: Path, toolchain: Toolchain, executable: bytes, completions: Files) -> Path:
    docs = [ROOT / "README.md", *(path for path in ROOT.glob("docs/**/*") if path.is_file())]
    files = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in docs}
    files[toolchain.platform.executable] = executable
    if toolchain.platform == WINDOWS_X64:
        shim = wine_shim(toolchain)
        files[f"wine/{shim.name}"] = shim.read_bytes()
    return pack(folder / f"wmk-{version()}", toolchain.platform, "wmk", files | completions)


def pack_plugin(folder: Path, platform: Platform, plugin: Plugin) -> Path:
    manifest = json.dumps(plugin.manifest, indent=2).encode() + b"\n"
    files = {plugin.library.name: plugin.library.read_bytes(), "plugin.json": manifest}
    stem = folder / f"wmk-plugin-{plugin.name}-{plugin.manifest['version']}"
    return pack(stem, platform, f"wmk/plugins/{plugin.name}", files)


def shell_completions(native_executable: bytes | None) -> Files:
    """Only a running wmk can write them. Where the release has none for this machine, cargo builds one."""
    with tempfile.TemporaryDirectory() as scratch:
        wmk = ["cargo", "run", "--quiet", "--locked", "--package=wmk-cli", "--"]
        if native_executable:
            path = Path(scratch, "wmk")
            path.write_bytes(native_executable)
            path.chmod(0o755)
            wmk = [str(path)]
        return {
            f"completions/{name}": subprocess.check_output([*wmk, "completions", shell], cwd=ROOT)
            for shell, name in COMPLETIONS.items()
        }


def write_sums(folder: Path) -> None:
    """The folder may also hold the files of an earlier build, for other platforms."""
    packages = sorted(path for path in folder.glob("wmk[-_]*") if path.suffix in (".whl", ".gz", ".zip"))
    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in packages)
    (folder / "SHA256SUMS").write_bytes(sums.encode())
