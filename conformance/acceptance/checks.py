"""What must hold of an acceptance report. Each check yields its complaints."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

LEAST_PLACED = 0.95
LEAST_EXPLAINED = 0.90


@dataclass(frozen=True)
class Expected:
    """What is known of a run without asking wmk."""

    device: str
    macs: int
    products: list[str]


def complaints(report: Json, schema: Json, expected: Expected) -> list[str]:
    import jsonschema

    invalid = jsonschema.Draft202012Validator(schema).iter_errors(report)
    found = [f"schema: {error.json_path}: {error.message[:120]}" for error in invalid]
    if found:
        return found
    (profile,) = report["profiles"]
    return [
        *types(profile),
        *placement(profile, expected.device),
        *budget(profile, expected.device),
        *coverage(profile, expected.products),
        *work(report, expected),
    ]


def types(profile: Json) -> Iterator[str]:
    if not profile["operators"]:
        yield "no operators"
    if untyped := [operator["name"] for operator in profile["operators"] if not operator["op_type"]]:
        yield f"{len(untyped)} operators have no type, such as {untyped[0]}"


def placement(profile: Json, device: str) -> Iterator[str]:
    if profile["device"]["kind"] != device or profile["device"]["emulated"] != (device == "emulator"):
        yield f"ran on {profile['device']['kind']}, not {device}"
    if device not in [use["device"] for use in (profile["placement"] or {}).get("devices", [])]:
        yield f"the placement has nothing on the {device}"
    if away := off_device(profile):
        yield f"{len(away)} compute operators ran elsewhere, such as {away[0]}"


def off_device(profile: Json) -> list[str]:
    compute = [operator for operator in profile["operators"] if operator["class"] == "compute"]
    return [operator["name"] for operator in compute if operator["device"] != profile["device"]["kind"]]


def budget(profile: Json, device: str) -> Iterator[str]:
    if profile["budget"] is None:
        yield "no budget"
        return
    parts, total = profile["budget"]["parts"], profile["budget"]["total_ns"]
    if abs(sum(part["time_ns"] for part in parts) - profile["budget"]["overlap_ns"] - total) > len(parts):
        yield "the budget does not add up"
    # An NPU's call also holds dispatch and waiting that its vendor may not itemise.
    if device == "cpu" and explained(profile) < LEAST_EXPLAINED:
        yield f"only {explained(profile):.1%} of the run is explained"


def explained(profile: Json) -> float:
    parts = (profile["budget"] or {}).get("parts", [{"kind": "unaccounted", "share": 1}])
    return 1 - float(sum(part["share"] for part in parts if part["kind"] == "unaccounted"))


def placed(profile: Json) -> float:
    """Worked out from the rows, so that the report's own summary is not taken on trust."""
    rows = [row for row in profile["operators"] if not row.get("inserted") and row["measure"] == profile["ranked_by"]]
    whole = sum(row["share"] for row in rows)
    return float(sum(row["share"] for row in rows if row["source_nodes"]) / whole) if whole else 0.0


def coverage(profile: Json, products: list[str]) -> Iterator[str]:
    if placed(profile) < LEAST_PLACED:
        yield f"only {placed(profile):.1%} of the cost has source nodes"
    owners = Counter(node for operator in profile["operators"] for node in operator.get("owned_products", []))
    owners.update(profile["source_coverage"]["folded_products"])
    if wrong := [node for node in products if owners[node] != 1]:
        yield f"{len(wrong)} products do not have exactly one owner, such as {wrong[0]}"


def operator_macs(profile: Json) -> int:
    return sum(operator["macs"] or 0 for operator in profile["operators"])


def work(report: Json, expected: Expected) -> Iterator[str]:
    (profile,) = report["profiles"]
    counted = operator_macs(profile) + (profile["source_coverage"]["folded_macs"] or 0)
    if not counted == report["model"]["macs"] == expected.macs:
        yield f"the operators have {counted} MACs and the model {report['model']['macs']}, not {expected.macs}"
    rates = [operator.get("efficiency", {}).get("gflops") for operator in profile["operators"]]
    if any(rates) == (expected.device == "emulator"):
        yield "the emulator has rates" if any(rates) else "no operator has a rate"
