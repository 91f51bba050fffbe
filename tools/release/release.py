#!/usr/bin/env python3
"""Builds the release: for each platform, a wheel and an archive of wmk and of each plugin. It publishes nothing."""

import argparse
import subprocess
import sys
from pathlib import Path

from archives import Files, pack_plugin, pack_wmk, shell_completions, write_sums
from cargo import build_executable, build_plugins
from guests import GUESTS, WINE_PLUGIN
from platforms import LINUX_X64, PLATFORMS, WINDOWS_X64, Platform
from toolchain import ROOT, set_up
from wheels import build_wheels, executable_in, write_guest_wheel


def build_release(folder: Path, platforms: list[Platform], debug: bool) -> list[Path]:
    built = []
    completions: Files = {}
    for platform in platforms:
        toolchain = set_up(platform, debug)
        plugins = build_plugins(toolchain)
        wheels = build_wheels(folder, toolchain, plugins)
        # The archive's executable comes out of the wheel, so that both hold the same one.
        executable = executable_in(wheels[0])
        completions = completions or shell_completions(executable if platform == LINUX_X64 else None)
        wmk = pack_wmk(folder, toolchain, executable, completions)
        archives = {plugin.name: pack_plugin(folder, platform, plugin) for plugin in plugins}
        built += [*wheels, wmk, *archives.values()]
        for guest in GUESTS:
            if guest.platform == platform:
                needed = [archives[plugin.name] for plugin in plugins if guest.needs(plugin)]
                built.append(write_guest_wheel(folder, guest, [wmk, *needed]))
    return built


def build_for_wine(folder: Path, debug: bool) -> list[Path]:
    """Completions would cost a second build of wmk, and no shell sees this one."""
    toolchain = set_up(WINDOWS_X64, debug)
    wmk = pack_wmk(folder, toolchain, build_executable(toolchain), completions={})
    [plugin] = build_plugins(toolchain, WINE_PLUGIN)
    return [wmk, pack_plugin(folder, WINDOWS_X64, plugin)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist", help="where to write (default: dist)")
    parser.add_argument("--debug", action="store_true", help="don't optimise: quick to build, and only for testing")
    subset = parser.add_mutually_exclusive_group()
    subset.add_argument("--platform", action="append", choices=PLATFORMS, help="only this one; may be repeated")
    subset.add_argument("--for-wine", action="store_true", help="only the two archives that wmk runs under Wine")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    if arguments.for_wine:
        built = build_for_wine(folder, arguments.debug)
    else:
        platforms = [platform for name, platform in PLATFORMS.items() if name in (arguments.platform or PLATFORMS)]
        built = build_release(folder, platforms, arguments.debug)
    write_sums(folder)
    for path in built:
        print(f"{path.stat().st_size / 1e6:5.1f} MB  {path}")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{' '.join(map(str, error.cmd))} failed; its messages are above")
