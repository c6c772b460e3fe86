"""Writes the actions of one site as IR: its conditions, then its frees, then its clones."""

from __future__ import annotations

from bufferkit_passes import ops
from bufferkit_passes.analysis.flow import FRESH, Edge, Variable
from bufferkit_passes.bindings import ir
from bufferkit_passes.deallocation import memory_ops
from bufferkit_passes.deallocation.conditions import FALSE, TRUE, Condition
from bufferkit_passes.deallocation.decisions import Action, Clone, Free, shifted_arguments
from bufferkit_passes.editing import Builder
from bufferkit_passes.traversal import Nested, run_nested


def _choice_of(condition: Condition) -> ir.Value:
    assert condition.variable is not None and condition.variable.op is not None
    return condition.variable.op.operands[0]


class ActionWriter:
    """For one function or undeclared region, whose first block gets the constants."""

    def __init__(self, entry: ir.Block, handled: set[Variable]) -> None:
        self.entry = entry
        self.handled = handled
        self.truths: dict[bool, ir.Value] = {}

    def truth(self, truth: bool) -> ir.Value:
        if truth not in self.truths:
            first = self.entry.operations[0].operation
            builder = Builder(first, first.location)
            self.truths[truth] = builder.constant(ir.IntegerType.get_signless(1), int(truth))
        return self.truths[truth]

    def value_of(self, builder: Builder, condition: Condition) -> ir.Value:
        condition = condition.simplest()
        if condition.operator == "constant":
            return self.truth(condition is TRUE)
        if condition.operator == "not":  # Made where it is used, since most become an `else`.
            operand = self.value_of(builder, condition.operands[0])
            return builder.value("arith.xori", [operand, self.truth(True)])
        if condition.operator in ("address", "either", "rebased"):
            return run_nested(self._address(builder, condition, {}))
        return condition.value

    def _address(
        self, builder: Builder, address: Condition, made: dict[Condition, ir.Value]
    ) -> Nested[ir.Value]:
        address = address.simplest()
        if address.operator in ("merged", "returned"):
            return address.value
        if address not in made:
            assert address.variable is not None
            if address.operator == "either":
                first = yield self._address(builder, address.operands[0], made)
                second = yield self._address(builder, address.operands[1], made)
                made[address] = builder.value("arith.select", [_choice_of(address), first, second])
            elif address.operator == "rebased" and address.step:
                given = found = yield self._address(builder, address.operands[0], made)
                passed = address.variable.value.owner.operands
                for (index, _), base in zip(
                    shifted_arguments(address.step), address.operands[1:], strict=True
                ):
                    is_that = builder.compare("eq", given, builder.address(passed[index]))
                    found = builder.value(
                        "arith.select", [is_that, (yield self._address(builder, base, made)), found]
                    )
                made[address] = found
            else:
                made[address] = builder.address(address.variable.value)
        return made[address]

    def write(self, builder: Builder, actions: list[Action]) -> None:
        guarded: dict[Condition | ir.Value, tuple[ir.Value, list[Variable], list[Variable]]] = {}
        for action in actions:
            if isinstance(action, Condition):
                if action.needed and not action.equals:
                    self._compute(builder, action)
            elif isinstance(action, Free):
                when = action.when.simplest()
                if when is TRUE:
                    memory_ops.free(builder, action.variable)
                elif when is not FALSE:
                    negated = when.operator == "not"
                    test = self.value_of(builder, when.operands[0] if negated else when)
                    _, if_true, if_false = guarded.setdefault(test, (test, [], []))
                    (if_false if negated else if_true).append(action.variable)
        for test, if_true, if_false in guarded.values():
            if not if_true:
                test = builder.value("arith.xori", [test, self.truth(True)])
                if_true, if_false = if_false, []
            _, blocks = builder.branch(test, with_else=bool(if_false))
            for block, variables in zip(blocks, (if_true, if_false), strict=False):
                for variable in variables:
                    memory_ops.free(block, variable)
                block.op("scf.yield")

    def _compute(self, builder: Builder, condition: Condition) -> None:
        if condition.operator == "chosen":
            condition.value = _choice_of(condition)
        elif condition.operator in ("and", "or", "same"):
            left, right = (self.value_of(builder, operand) for operand in condition.operands)
            if condition.operator == "same":
                condition.value = builder.compare("eq", left, right)
            else:
                condition.value = builder.value(f"arith.{condition.operator}i", [left, right])

    def write_clones(
        self, builder: Builder, actions: list[Action], edge: Edge, passed: list[ir.Value]
    ) -> None:
        """Put clones in place of the borrowed values among `passed`."""
        for index, unless in (action for action in actions if isinstance(action, Clone)):
            if unless.simplest() is TRUE:
                continue
            source, inside = passed[index], builder
            if unless.simplest() is not FALSE:
                op, (owned, inside) = builder.branch(self.value_of(builder, unless), [source.type])
                owned.op("scf.yield", [source])
                passed[index] = op.results[0]
            # Upstream's canonicalization drops a clone whose source is freed later in its block,
            # overlooking that a loop in between frees the clone.
            enters_loop = edge.source.block is None
            at_risk = enters_loop and bool(edge.arguments[index].variable.traits & FRESH)
            copy, allocation = memory_ops.clone(inside, source, spelled_out=at_risk)
            if edge.target.parameters[index] in self.handled:
                allocation.attributes[ops.HANDLED] = ir.UnitAttr.get()
            if inside is builder:
                passed[index] = copy
            else:
                inside.op("scf.yield", [copy])
