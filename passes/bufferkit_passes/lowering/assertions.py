"""Turns `cf.assert`, and the shape rules of `linalg` ops, into failures that the host survives."""

from __future__ import annotations

from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering.abi import Fault
from bufferkit_passes.lowering.editor import Editor, call, index_constant
from bufferkit_passes.lowering.indexing import extent_sources, subscripts

SITE_MARK = "bufferkit.site"


def assertion_helper(editor: Editor) -> str:
    """A function of a condition and a site, which ends the call unless the condition holds."""
    return editor.helper(
        "assert",
        lambda: (
            f"""(%holds: i1, %site: index) {{
          cf.cond_br %holds, ^go_on, ^fail
        ^fail:
          %fault = arith.constant {Fault.ASSERTION} : index
          {editor.runtime_call("fail", "%fault", "%site")}
          llvm.unreachable
        ^go_on:
          return
        }}"""
        ),
    )


def lower_assert(editor: Editor, op: ir.Operation) -> None:
    # Within a `linalg` op the site is a captured value, so that equal ops still share a kernel.
    with ir.InsertionPoint(op.parent if op.parent.name == "linalg.generic" else op):
        site = index_constant(editor.site(op, f"assertion failed: {op.attributes['msg'].value}"))
        site.owner.attributes[SITE_MARK] = ir.UnitAttr.get()
    with ir.InsertionPoint(op), op.location:
        call(assertion_helper(editor), [op.operands[0], site])
    op.erase()


def _shape_test(editor: Editor, generic: ir.Operation) -> str:
    operands = subscripts(generic)
    sources = extent_sources(operands)
    lines = ["%zero = arith.constant 0 : index", "%one = arith.constant 1 : index"]
    lines.append("%fit = arith.constant true")
    for number, value in enumerate(generic.operands):
        for axis in range(len(operands[number])):
            size = f"%size{number}_{axis}"
            lines.append(f"{size}_axis = arith.constant {axis} : index")
            lines.append(f"{size} = memref.dim %operand{number}, {size}_axis : {value.type}")
    idle = "%false"
    lines.append("%false = arith.constant false")
    for loop, (number, axis) in sources.items():
        lines.append(f"%last{loop} = arith.subi %size{number}_{axis}, %one : index")
        lines.append(f"%empty{loop} = arith.cmpi slt, %last{loop}, %zero : index")
        lines.append(f"%idle{loop} = arith.ori {idle}, %empty{loop} : i1")
        idle = f"%idle{loop}"
    loops = range(len(sources))
    dimensions = ", ".join(f"d{loop}" for loop in loops)
    fit = "%fit"
    for number, axes in enumerate(operands):
        for axis, subscript in enumerate(axes):
            size, test = f"%size{number}_{axis}", f"%test{number}_{axis}"
            if subscript.loop is not None:
                source = "%size{}_{}".format(*sources[subscript.loop])
                lines.append(f"{test} = arith.cmpi eq, {size}, {source} : index")
            else:
                steps = subscript.steps or {}
                highest = ("%zero" if steps.get(n, 1) < 0 else f"%last{n}" for n in loops)
                lines += [
                    f"{test}_at = affine.apply affine_map<({dimensions}) -> ({subscript.text})>"
                    f"({', '.join(highest)})",
                    f"{test}_inside = arith.cmpi ult, {test}_at, {size} : index",
                    f"{test} = arith.ori {test}_inside, {idle} : i1",
                ]
            lines.append(f"{test}_all = arith.andi {fit}, {test} : i1")
            fit = f"{test}_all"
    lines.append(f"func.call @{assertion_helper(editor)}({fit}, %site) : (i1, index) -> ()")
    parameters = "".join(f"%operand{n}: {v.type}, " for n, v in enumerate(generic.operands))
    return "\n".join([f"({parameters}%site: index) {{", *lines, "return }"])


def assert_shapes_agree(editor: Editor, generic: ir.Operation) -> None:
    """The verifier compares static extents. Dynamic ones that differ would overrun a buffer."""
    types = tuple(value.type for value in generic.operands)
    if all(not isinstance(each, ir.MemRefType) or each.has_static_shape for each in types):
        return
    key = ("shapes", types, generic.attributes["indexing_maps"])
    helper = editor.helper(key, lambda: _shape_test(editor, generic))
    site = editor.site(generic, "the extents of this op's operands do not agree")
    with ir.InsertionPoint(generic), generic.location:
        call(helper, [*generic.operands, site])
