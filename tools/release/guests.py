"""The builds for other platforms that an extra of `wmk-profiler` installs, for wmk to run there."""

from collections.abc import Callable
from dataclasses import dataclass

from cargo import Plugin
from platforms import LINUX_ARM64, WINDOWS_X64, Platform

WINE_PLUGIN = "openvino"


@dataclass(frozen=True)
class Guest:
    extra: str
    platform: Platform
    summary: str
    needs: Callable[[Plugin], bool]

    @property
    def package(self) -> str:
        return f"wmk-release-{self.extra}"


GUESTS = [
    Guest("wine", WINDOWS_X64, "wmk for Windows, to run under Wine", lambda plugin: plugin.name == WINE_PLUGIN),
    Guest("arm64", LINUX_ARM64, "wmk for Linux ARM64, to copy to a device", lambda plugin: plugin.runs_models),
]
