"""What must hold of an acceptance report. Each check yields its complaints."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

LEAST_PLACED = 0.95
LEAST_EXPLAINED = 0.90
# In the rest of a simulated schedule no task runs.
LEAST_SCHEDULED = 0.99
# An exact rewrite changes only the order of sums.
LEAST_FIXED_DB = 80


@dataclass(frozen=True)
class Expected:
    """What is known of a run without asking wmk."""

    device: str
    macs: int
    products: list[str]


def schema_errors(report: Json, schema: Json) -> list[str]:
    import jsonschema

    invalid = jsonschema.Draft202012Validator(schema).iter_errors(report)
    return [f"schema: {error.json_path}: {error.message[:120]}" for error in invalid]


def of_perf(report: Json, expected: Expected) -> list[str]:
    (profile,) = report["profiles"]
    return [
        *types(profile),
        *placement(profile, expected.device),
        *budget(profile, expected.device),
        *coverage(profile, expected.products),
        *work(report, expected),
    ]


def of_check(report: Json, expected: Expected, target: str, is_simulated: bool) -> list[str]:
    """A refusal or a split is a result, so it must only be explained."""
    (profile,) = report["profiles"]
    found = [*compilation(profile, target)]
    if not is_simulated or profile["compiled"]["fit"] == "refused":
        return [*found, *no_times(profile)]
    return [
        *found,
        *types(profile),
        *placement(profile, expected.device),
        *budget(profile, expected.device),
        *estimates(profile),
        *coverage(profile, expected.products),
        *work(report, expected),
    ]


def of_fix(report: Json, sqnr_db: float) -> Iterator[str]:
    (profile,) = report["profiles"]
    if not report["fix"]["reached"] or profile["compiled"]["fit"] != "whole" or profile.get("caveats"):
        yield "the saved model is not whole as it is"
    if sqnr_db < LEAST_FIXED_DB:
        yield f"the saved model has only {sqnr_db:.0f} dB against its source"


def compilation(profile: Json, target: str) -> Iterator[str]:
    fit, where = profile["compiled"]["fit"], profile["placement"]
    if profile["target"] != target or profile["live"]:
        yield f"this is not a compile for {target} alone"
    # By design, the CPU quantises a model's inputs and dequantises its outputs.
    fallbacks = [node for node in where["fallbacks"] if node["cause"] != "boundary"]
    if (fit == "refused") != (where["partitions"] == 0) or (fit == "whole" and fallbacks):
        yield f"{fit}, with {where['partitions']} partitions and {len(fallbacks)} fallbacks"
    if (fit == "whole") == bool(where["causes"]) or not all(cause["advice"] for cause in where["causes"]):
        yield f"{fit}, but its causes or their steps don't say so"
    if fit != "refused" and not profile["compiled"]["binary_bytes"]:
        yield "the compiled model has no size"


def no_times(profile: Json) -> Iterator[str]:
    devices = profile["placement"]["devices"]
    timed = [row for row in [*profile["operators"], *devices] if row["time_ns"] or row["cycles"]]
    if timed or profile["latency_ns"] or profile["budget"] or profile["device"]["simulated"]:
        yield "there is a time, though the compiler estimated none"


def estimates(profile: Json) -> Iterator[str]:
    timed = [operator for operator in profile["operators"] if operator["time_ns"]]
    if not profile["device"]["simulated"] or any(operator["time_basis"] != "estimated" for operator in timed):
        yield "an estimate is not marked as one"
    parts = (profile["budget"] or {}).get("parts", [])
    housekeeping = sum(part["time_ns"] for part in parts if part["kind"] == "dispatch_overhead")
    total, latency = sum(row["time_ns"]["per_run"] for row in timed) + housekeeping, profile["latency_ns"]["p50"]
    if not LEAST_SCHEDULED * latency <= total <= latency + len(timed):
        yield f"the layers and housekeeping add up to {total:.0f} ns, and the latency is {latency:.0f} ns"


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
