#!/usr/bin/env python3
"""Sets up the debug toolchain for a platform, and runs a command in which cargo builds for that platform."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from platforms import LINUX_X64, PLATFORMS, WINDOWS_X64, Platform

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target").resolve()
TOOLS = TARGET / "cross"
PROGRAMS = TOOLS / "python/bin"
RUST_SOURCE = "lib/rustlib/src/rust/library"
EMPTY_CRATE = """
[package]
name = "empty"
edition = "2024"
[profile.dev]
debug = false
[workspace]
"""
# cargo-zigbuild drops a DLL's list of exports, and the linker then exports every symbol. zig takes it as a plain input.
KEEP_EXPORTS = """
for argument; do
    shift
    case $argument in -Wl,*.def) argument=${argument#-Wl,} ;; esac
    set -- "$@" "$argument"
done
"""

Variables = dict[str, str]


@dataclass(frozen=True)
class Toolchain:
    platform: Platform
    profile: str
    """Cargo's: `dev` or `release`."""
    compiler: Path
    """Compiles C, and links."""
    variables: Variables
    """With these, cargo and maturin build for the platform."""


def set_up(platform: Platform, debug: bool) -> Toolchain:
    """Fetches or builds whatever is not yet in the target folder."""
    if rustc("--print", "host-tuple") != LINUX_X64.rust_target:
        sys.exit("releases are built on x86-64 Linux; on this machine, use `cargo build --release`")
    install_programs()
    profile = "dev" if debug else "release"
    # Unoptimised, zig adds calls to a sanitiser's library, which rustc doesn't link.
    compiler = write_zig_script(f"cc-{platform.name}", "cc", "--", "-fno-sanitize=all", "-target", platform.zig_target)
    archiver = write_zig_script("ar", "ar", "--")
    target = platform.rust_target.replace("-", "_")
    # As a flag, unlike as a setting, the linker leaves build scripts alone, so every platform shares them.
    flags = [f"-Clinker={compiler}"]
    variables = {
        "CARGO_TARGET_DIR": str(TARGET),
        "CARGO_BUILD_TARGET": platform.rust_target,
        "CARGO_INCREMENTAL": "0",
        f"CC_{target}": str(compiler),
        f"AR_{target}": str(archiver),
    }
    if not Path(rustc("--print", "target-libdir", "--target", platform.rust_target)).is_dir():
        flags.append(f"--sysroot={standard_library(platform, profile, variables)}")
    variables["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join(flags)
    return Toolchain(platform, profile, compiler, variables)


def rustc(*arguments: str) -> str:
    return subprocess.check_output(["rustc", *arguments], cwd=ROOT, text=True).strip()


def rust_version() -> str:
    return rustc("--version").split()[1]


def install_programs() -> None:
    wanted = Path(__file__).with_name("requirements.txt")
    installed = PROGRAMS.with_name(wanted.name)
    if installed.is_file() and installed.read_bytes() == wanted.read_bytes():
        return
    subprocess.run([sys.executable, "-m", "venv", PROGRAMS.parent], check=True)
    subprocess.run([PROGRAMS / "pip", "install", "--quiet", "--disable-pip-version-check", "-r", wanted], check=True)
    shutil.copy(wanted, installed)


def write_zig_script(name: str, *arguments: str) -> Path:
    """cargo-zigbuild turns the flags of rustc and of build scripts into ones that zig takes."""
    settings = {
        "CARGO_ZIGBUILD_PYTHON_PATH": str(PROGRAMS / "python"),
        "CARGO_ZIGBUILD_RUSTC_VERSION": rust_version(),
        "ZIG_GLOBAL_CACHE_DIR": str(TOOLS / "zig"),
        "ZIG_LOCAL_CACHE_DIR": str(TOOLS / "zig"),
    }
    exports = "".join(f"export {variable}={shlex.quote(value)}\n" for variable, value in settings.items())
    command = shlex.join([str(PROGRAMS / "cargo-zigbuild"), "zig", *arguments])
    text = f'#!/bin/sh\n{exports}{KEEP_EXPORTS}exec {command} "$@"\n'
    script = TOOLS / name
    if not script.is_file() or script.read_text(encoding="utf-8") != text:
        script.write_text(text, encoding="utf-8")
        script.chmod(0o755)
    return script


def rust_source() -> Path:
    rustups = Path(rustc("--print", "sysroot"), RUST_SOURCE)
    fetched = TOOLS / f"src-{rust_version()}"
    for source in rustups, fetched / RUST_SOURCE:
        if source.is_dir():
            return source
    if shutil.which("micromamba"):
        package = ["--no-deps", "-c", "conda-forge", f"rust-src={rust_version()}"]
        subprocess.run(["micromamba", "create", "-qy", "-p", str(fetched), *package], check=True)
        return fetched / RUST_SOURCE
    if shutil.which("rustup"):
        subprocess.run(["rustup", "component", "add", "rust-src"], cwd=ROOT, check=True)
        return rustups
    sys.exit("the source of Rust's standard library is missing; install rustup or micromamba, which fetch it")


def standard_library(platform: Platform, profile: str, variables: Variables) -> Path:
    """Returns a sysroot. Building it apart keeps the unstable switches that it takes away from wmk's own build."""
    sysroot = TOOLS / f"sysroot-{rust_version()}-{profile}"
    libraries = sysroot / "lib/rustlib" / platform.rust_target / "lib"
    if libraries.is_dir():
        return sysroot
    unstable = {"RUSTC_BOOTSTRAP": "1", "__CARGO_TESTS_ONLY_SRC_ROOT": str(rust_source())}
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        crate = Path(scratch)
        (crate / "src").mkdir()
        (crate / "src/lib.rs").touch()
        (crate / "Cargo.toml").write_text(EMPTY_CRATE, encoding="utf-8")
        build = ["cargo", "build", "-Zbuild-std=std,panic_unwind", f"--profile={profile}", "--target-dir=target"]
        subprocess.run(build, cwd=crate, env=os.environ | variables | unstable, check=True)
        staged = crate / "lib"
        staged.mkdir()
        for library in crate.glob(f"target/{platform.rust_target}/*/deps/lib*.r*"):
            shutil.copy(library, staged)
        libraries.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(libraries)
    return sysroot


def wine_shim(toolchain: Toolchain) -> Path:
    """Builds the library that Wine 8 lacks, alone in a folder that can go on `WINEPATH`."""
    source = Path(__file__).with_name("bcryptprimitives.c")
    shim = TOOLS / "wine/bcryptprimitives.dll"
    shim.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        built = Path(scratch, shim.name)
        subprocess.run([toolchain.compiler, "-shared", "-s", "-o", built, source, "-ladvapi32"], check=True)
        return built.replace(shim)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="without one, it only sets up")
    arguments = parser.parse_args()
    toolchain = set_up(PLATFORMS[arguments.platform], debug=True)
    if toolchain.platform == WINDOWS_X64:
        wine_shim(toolchain)
    if arguments.command:
        os.execvpe(arguments.command[0], arguments.command, os.environ | toolchain.variables)


if __name__ == "__main__":
    main()
