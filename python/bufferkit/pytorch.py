"""`bk.from_torch`: a PyTorch model as a module on tensors whose weights are the model's memory.

torch-mlir's importer works in a context of its own and hands the result over as text without
blobs, so this works whichever build of the bindings is chosen.
"""

from __future__ import annotations

import warnings
from typing import Any

from bufferkit.source import parse
from bufferkit.weights.arrays import as_array, bytes_of, is_plain, plain_copy
from bufferkit.weights.dtypes import Array
from bufferkit.weights.gather import resource_uses
from bufferkit.weights.resources import dense_resource
from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error


def _weight_importer(exported: Any, weights: dict[str, tuple[str, Array]]) -> Any:
    """Hooks that note each weight in `weights`. The importer's own would copy it through a list."""
    import torch
    from torch_mlir import ir as torch_ir
    from torch_mlir.extras import fx_importer

    names = {id(tensor): name for name, tensor in reversed(exported.state_dict.items())}
    made: dict[int, tuple[Any, Any]] = {}  # Keeping the tensor keeps its id from being reused.

    def resource(tensor: Any) -> Any:
        key = f"imported{len(weights)}"
        array = as_array(tensor)
        array = array if is_plain(array) else plain_copy(array)
        weights[key] = names.get(id(tensor), "constant"), array
        return torch_ir.DenseResourceElementsAttr.get_from_buffer(
            bytes_of(array), key, fx_importer.create_mlir_tensor_type(tensor), array.itemsize
        )

    def resolve_literal(importer: Any, literal: object, info: object = None) -> Any:
        if not isinstance(literal, torch.Tensor) or literal.numel() <= 1:
            return None  # Scalars serve better inline, where they fold.
        if id(literal) not in made:
            made[id(literal)] = resource(literal), literal
        attribute = made[id(literal)][0]
        extents = ",".join(map(str, literal.shape))
        element = fx_importer.TORCH_DTYPE_TO_MLIR_TYPE_ASM[literal.dtype]
        result = torch_ir.Type.parse(f"!torch.vtensor<[{extents}],{element}>")
        return torch_ir.Operation.create(
            "torch.vtensor.literal", [result], attributes={"value": attribute}
        ).result

    hooks = fx_importer.FxImporterHooks()
    hooks.resolve_literal = resolve_literal
    return hooks


def from_torch(
    model: Any,
    *example_inputs: Any,
    dynamic_shapes: Any = None,
    context: ir.Context | None = None,
    **example_keywords: Any,
) -> ir.Module:
    """Export `model`, a `torch.nn.Module` or an `ExportedProgram`, as the function `@main`.

    `dynamic_shapes` is that of `torch.export.export`. Each weight is a resource named as in the
    model's `state_dict`, and sees later changes to the model's own tensor.
    """
    try:
        import torch
        from torch_mlir import fx
    except ImportError as error:
        raise Error(f"from_torch needs PyTorch and torch-mlir: {error}") from None

    weights: dict[str, tuple[str, Array]] = {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch's own use of old names
            exported = model
            if not isinstance(model, torch.export.ExportedProgram):
                exported = torch.export.export(
                    model, example_inputs, example_keywords, dynamic_shapes=dynamic_shapes
                )
            exported = exported.run_decompositions(fx.get_decomposition_table())
            if changed := list(exported.graph_signature.buffers_to_mutate.values()):
                raise Error(f"the model updates '{changed[0]}' as it runs; call model.eval() first")
            # The importer looks only here for buffers, but those not saved are among the constants.
            exported._state_dict = {**exported.state_dict, **exported.constants}
            imported = fx.export_and_import(
                exported,
                output_type="linalg-on-tensors",
                hooks=_weight_importer(exported, weights),
                decomposition_table={},
            )
    except Error:
        raise
    except Exception as error:  # The exporter and the importer raise all kinds.
        raise Error(f"cannot import this {type(model).__name__}: {error}") from error

    text = imported.operation.get_asm(enable_debug_info=True, large_resource_limit=0)
    module = parse(text, context=context, name=type(model).__name__)
    for key, uses in resource_uses(module).items():
        name, array = weights[key.partition("_")[0]]  # The parser renames a key that is taken.
        for use in uses:
            use.op.attributes[use.key] = dense_resource(
                bytes_of(array).data, name, use.attribute.type
            )
    return module
