"""The platforms that a release is built for."""

from dataclasses import dataclass

OLDEST_GLIBC = "2.28"


@dataclass(frozen=True)
class Platform:
    name: str
    """As manifests spell it."""
    rust_target: str
    zig_target: str

    @property
    def is_windows(self) -> bool:
        return self.name.startswith("windows")

    @property
    def executable(self) -> str:
        return "wmk.exe" if self.is_windows else "wmk"


LINUX_X64 = Platform("linux-x86_64", "x86_64-unknown-linux-gnu", f"x86_64-linux-gnu.{OLDEST_GLIBC}")
LINUX_ARM64 = Platform("linux-aarch64", "aarch64-unknown-linux-gnu", f"aarch64-linux-gnu.{OLDEST_GLIBC}")
WINDOWS_X64 = Platform("windows-x86_64", "x86_64-pc-windows-gnullvm", "x86_64-windows-gnu")
WINDOWS_ARM64 = Platform("windows-aarch64", "aarch64-pc-windows-gnullvm", "aarch64-windows-gnu")
PLATFORMS = {platform.name: platform for platform in (LINUX_X64, LINUX_ARM64, WINDOWS_X64, WINDOWS_ARM64)}
