"""What a variant is to look like: the provider's `Quantization`, applied to one model and one precision."""

import importlib
from dataclasses import dataclass
from typing import Any

import onnxruntime
from exchange import Json, Refusal


@dataclass(frozen=True)
class Form:
    recipe: str | None
    per_channel: bool
    every_operator: bool
    opset: int | None
    wide_activations: bool
    symmetric_activations: bool
    unsigned_weights: bool
    constants_second: bool
    unsigned_norm_weights: bool
    mixed_widths: bool
    wide_constants: bool
    # The two remedies of saturation.py.
    shifted_weights: bool
    seven_bit_weights: bool
    has_attention: bool

    @classmethod
    def of(cls, request: Json, has_attention: bool) -> "Form":
        stated = request["form"]
        types = (has_attention and stated.get("transformer_types")) or stated.get("types") or {}
        is_wide = request["precision"] == "w8a16" or types.get("wide_activations", False)
        saturates = request.get("saturates_int8", False) and not is_wide
        has_exact_kernel = stated.get("exact_uint8_products", False)
        has_recipe = bool(stated.get("recipe"))
        # Manifests for wmk 1.1 state no rules, and count on a recipe to bring them all.
        rules = stated.get("operands") or {}
        return cls(
            recipe=stated.get("recipe"),
            per_channel=stated.get("per_channel", False),
            every_operator=stated.get("every_operator", False) or has_recipe,
            opset=stated.get("opset"),
            wide_activations=is_wide,
            symmetric_activations=types.get("symmetric_activations", False),
            unsigned_weights=types.get("unsigned_weights", False),
            constants_second=rules.get("constants_second", has_recipe),
            unsigned_norm_weights=rules.get("unsigned_norm_weights", has_recipe),
            mixed_widths=rules.get("mixed_widths", True) and has_recipe,
            wide_constants=rules.get("wide_constants", has_recipe),
            shifted_weights=saturates and has_exact_kernel,
            seven_bit_weights=saturates and not has_exact_kernel,
            has_attention=has_attention,
        )

    @property
    def products_only(self) -> bool:
        return self.has_attention and not self.every_operator

    @property
    def may_have_16_bits(self) -> bool:
        return self.wide_activations or self.mixed_widths

    def recipe_function(self, name: str) -> Any:
        """A function of ONNX Runtime's module for the recipe. `{}` in `name` stands for the recipe."""
        try:
            module = importlib.import_module(f"onnxruntime.quantization.execution_providers.{self.recipe}")
            return getattr(module, name.format(self.recipe))
        except (ImportError, AttributeError) as error:
            message = f"ONNX Runtime {onnxruntime.__version__} has no quantisation recipe `{self.recipe}`"
            raise Refusal(message, "Name a Python that has it with --python.") from error
