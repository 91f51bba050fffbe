"""Writes the archives. Each unpacks into `wmk/`, so wmk's and any plugins' in one place give a working copy."""

import gzip
import io
import json
import tarfile
import tempfile
import zipfile
from pathlib import Path

from cargo import LICENSES, ROOT, Plugin, output_of

COMPLETIONS = {"bash": "wmk.bash", "zsh": "_wmk", "fish": "wmk.fish", "powershell": "_wmk.ps1", "elvish": "wmk.elv"}
# A fixed date makes an archive depend on its files alone. Zip has none before 1980.
DATE = (1980, 1, 1, 0, 0, 0)
TIMESTAMP = 315532800

Files = dict[str, bytes]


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
    files = files | {file.name: file.read_bytes() for file in LICENSES}
    write(path, {f"{folder}/{name}": content for name, content in files.items()})
    return path


def build_archives(folder: Path, platform: str, wheel: Path, plugins: list[Plugin]) -> list[Path]:
    """The executable comes out of the wheel, so that both hold the same one."""
    docs = [ROOT / "README.md", *(path for path in ROOT.glob("docs/**/*") if path.is_file())]
    files = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in docs}
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as scratch:
        [entry] = (name for name in archive.namelist() if ".data/scripts/" in name)
        wmk = Path(archive.extract(entry, scratch))
        wmk.chmod(0o755)
        files[wmk.name] = wmk.read_bytes()
        files |= {f"completions/{name}": output_of(wmk, "completions", shell) for shell, name in COMPLETIONS.items()}
    version = wheel.name.split("-")[1]
    archives = [pack(folder / f"wmk-{version}", platform, "wmk", files)]

    for plugin in plugins:
        name, manifest = plugin.manifest["name"], json.dumps(plugin.manifest, indent=2).encode() + b"\n"
        files = {plugin.library.name: plugin.library.read_bytes(), "plugin.json": manifest}
        stem = folder / f"wmk-plugin-{name}-{plugin.manifest['version']}"
        archives.append(pack(stem, platform, f"wmk/plugins/{name}", files))
    return archives
