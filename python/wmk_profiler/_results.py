"""The command's JSON, as objects. Every figure is wmk's own: nothing is worked out here."""

from __future__ import annotations

import json
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _process
from ._errors import Unavailable, UsageError, from_exit
from ._options import StrPath

if TYPE_CHECKING:
    import pandas

Json = dict[str, Any]
SCHEMA_MAJOR = "1"


class Finding(TypedDict):
    code: str
    severity: Literal["error", "warning", "info"]
    message: str
    advice: str


class Result:
    """What a command wrote. `print` shows it as the terminal does, and a notebook shows its page."""

    def __init__(
        self,
        data: Json,
        path: Path,
        scratch: _process.Scratch,
        *,
        text: str | None = None,
        html: str | None = None,
        log: str = "",
    ) -> None:
        self.data = data
        """The whole JSON, which `wmk schema` describes."""
        self.log = log
        """What the command printed on standard error."""
        self._path, self._scratch, self._text, self._html = path, scratch, text, html

    @property
    def path(self) -> Path:
        """A file that holds `data`."""
        # The first file may since have been removed, or overwritten by a later run.
        try:
            if read_json(self._path) == self.data:
                return self._path
        except UsageError:
            pass
        self._path = self._scratch.path / "copy.json"
        self.save(self._path)
        return self._path

    @property
    def html(self) -> str:
        """The self-contained web page."""
        if self._html is None:
            self._html = self._render()[1]
        return self._html

    def save(self, path: StrPath) -> None:
        """Writes the page if `path` ends in `.html`, and the JSON otherwise."""
        path = Path(path).expanduser()
        contents = self.html if path.suffix.lower() == ".html" else json.dumps(self.data)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents, encoding="utf-8")

    def _render(self) -> tuple[str, str]:
        """The text and the page of a result that was loaded from a file."""
        raise UsageError("a saved comparison or sweep has no page or text\nKeep its page with `html=` when making it.")

    def _repr_html_(self) -> str | None:
        if self._html is None and not isinstance(self, Report):
            return None
        # In a frame, the page's styles and script stay apart from the notebook's.
        return f'<iframe srcdoc="{escape(self.html)}" style="width: 100%; height: 800px; border: 0"></iframe>'

    def __str__(self) -> str:
        if self._text is None and isinstance(self, Report):
            self._text = self._render()[0]
        return self._text or repr(self)


class Profile:
    """One provider, target, phase or rank of a report."""

    def __init__(self, data: Json) -> None:
        self.data = data
        self.label: str = data["label"]
        self.emulated: bool = data["device"]["emulated"]
        """Software played the device, so the times mean nothing."""
        self.simulated: bool = data["device"].get("simulated", False)
        """The times are estimates by the vendor's cost model."""
        self.latency_ns: float | None = (data.get("latency_ns") or {}).get("p50")
        """The median time of a run."""
        self.verdict: str | None = data.get("verdict")
        self.findings: list[Finding] = data.get("findings", [])
        self.advice: list[Json] = data.get("advice", [])
        self.placement: Json | None = data.get("placement")
        self.sustained: Json | None = data.get("sustained")
        """With `duration`: the first and the sustained latency, and how the speed held up."""
        self.energy: list[Json] = data.get("energy", [])
        """With `duration`: watts and joules for each sensor. Channels may overlap, so don't add them."""
        self.accelerator_use: list[Json] = data.get("accelerator_use", [])
        self.memory_peak: Json | None = data.get("memory_peak")

    def windows(self) -> pandas.DataFrame:
        """A row for each stretch of the `duration`, with its latency and a column such as `power.rapl:package-0`."""
        sustained = self.sustained or {"windows": [], "sensors": []}
        return _frame(
            window
            | {"emulated": self.emulated, "stand_in": sustained["stand_in"]}
            | {f"{it['quantity']}.{it['channel']}": it["values"][index] for it in sustained["sensors"]}
            for index, window in enumerate(sustained["windows"])
        )

    def operators(self) -> pandas.DataFrame:
        """A row for each operator, the costliest first."""
        return _frame(self._operator_rows())

    def _operator_rows(self) -> list[Json]:
        about = {"profile": self.label, "emulated": self.emulated, "simulated": self.simulated}
        return [about | operator for operator in self.data.get("operators", [])]

    def __repr__(self) -> str:
        return f"<Profile {self.label}>"


class Report(Result):
    """From `perf`, `check`, `fix` or `analyze`."""

    @property
    def fix(self) -> Json | None:
        """What `fix` did: its `steps`, the files that it `saved`, and whether it `reached` its goals."""
        return self.data.get("fix")

    @property
    def profiles(self) -> list[Profile]:
        return [Profile(profile) for profile in self.data["profiles"]]

    @property
    def findings(self) -> list[Finding]:
        """Those of the whole report, then those of each profile."""
        parts = [self.data.get("overall", {}), *self.data["profiles"]]
        return [finding for part in parts for finding in part.get("findings", [])]

    def operators(self) -> pandas.DataFrame:
        """A row for each operator of each profile. A nested field is a column such as `time_ns.per_run`."""
        return _frame(row for profile in self.profiles for row in profile._operator_rows())

    def _render(self) -> tuple[str, str]:
        page = self._scratch.path / "page.html"
        ended = _process.run(["analyze", f"--html={page}", "--", str(self.path)])
        if not page.is_file():
            raise from_exit(ended.returncode, ended.stderr)
        return ended.stdout, page.read_text(encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Report of {', '.join(profile.label for profile in self.profiles)}>"


class Diff(Result):
    """From `diff`."""

    @property
    def verdict(
        self,
    ) -> Literal["slower", "faster", "unchanged", "inconclusive", "worse_fit", "better_fit", "same_fit"]:
        return self.data["verdict"]  # type: ignore[no-any-return]

    @property
    def comparisons(self) -> list[Json]:
        """One for each pair of profiles, with its `change`, `accuracy` and `findings`."""
        return list(self.data["comparisons"])

    def operators(self) -> pandas.DataFrame:
        """A row for each operator of each comparison, with columns such as `before.cost` and `change`."""
        return _frame(
            {"profile": comparison["after"]["label"], "operators_in": comparison.get("operators_in")} | operator
            for comparison in self.comparisons
            for operator in comparison["operators"]
        )

    def __repr__(self) -> str:
        return f"<Diff: {self.verdict}>"


class Sweep(Result):
    """From `sweep`."""

    @property
    def best(self) -> list[dict[str, str]]:
        """The values of each setting that can't be told from the fastest."""
        return self._values("best")

    @property
    def best_energy(self) -> list[dict[str, str]]:
        """With `duration`, the values of each setting that can't be told from the most frugal."""
        return self._values("best_energy")

    @property
    def frontier(self) -> list[dict[str, str]]:
        """With `duration`, the values of each setting that no other beats on time, energy and accuracy together."""
        return self._values("frontier")

    def _values(self, key: str) -> list[dict[str, str]]:
        return [self.data["settings"][index]["values"] for index in self.data.get(key, [])]

    def settings(self) -> pandas.DataFrame:
        """A row for each setting, with columns such as `values.batch` and `latency_ns.p50`."""
        return _frame(self.data["settings"])

    def __repr__(self) -> str:
        return f"<Sweep of {len(self.data['settings'])} settings>"


def load(path: StrPath) -> Report | Diff | Sweep:
    """Opens the JSON that a command or `Result.save` wrote."""
    path = Path(path).expanduser().absolute()
    data = read_json(path)
    kinds: dict[str, type[Report | Diff | Sweep]] = {"profiles": Report, "comparisons": Diff, "settings": Sweep}
    for key, kind in kinds.items():
        if isinstance(data.get(key), list):
            return kind(data, path, _process.Scratch())
    raise UsageError(f"{path} is not a report, a comparison or a sweep")


def read_json(path: Path) -> Json:
    try:
        # Given bytes, `json` also takes the byte order marks and UTF-16 that Windows shells write.
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON: {error}\nRead a capture with `analyze`.") from error
    if not isinstance(data, dict) or not {"wmk_version", "schema_version"} <= data.keys():
        raise UsageError(f"{path} was not written by wmk\nRead a vendor's capture with `analyze`.")
    if str(data["schema_version"]).split(".")[0] != SCHEMA_MAJOR:
        raise UsageError(f"{path} has schema {data['schema_version']}, not {SCHEMA_MAJOR}.x\nUpdate wmk-profiler.")
    return data


def _frame(rows: Iterable[Json]) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError as error:
        raise Unavailable("a frame needs pandas\nInstall it: pip install pandas") from error
    return pandas.json_normalize(list(rows))
