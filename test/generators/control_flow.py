"""Random control flow around values whose types and ops a subclass supplies.

Branches depend on a running checksum, so a wrong value also changes the path. Every loop and
recursion is bounded.
"""

import itertools
from contextlib import contextmanager
from dataclasses import dataclass

from hypothesis import strategies as st

PRELUDE = """
func.func private @mix(%h: i64, %x: i64) -> i64 {
  %a = arith.constant 31 : i64
  %p = arith.constant 1000003 : i64
  %m = arith.muli %h, %a : i64
  %s = arith.addi %m, %x : i64
  %r = arith.remui %s, %p : i64
  return %r : i64
}
"""


@dataclass
class Function:
    name: str
    arguments: list
    results: list

    @property
    def type(self):
        return f"({listed('i64', 'i64', *self.arguments)}) -> ({listed('i64', *self.results)})"


def listed(*items):
    return ", ".join(items)


class Writer:
    """Subclasses define TYPES, `fresh(type)`, `observe(value, type)` and `leaves()`."""

    TYPES = ()
    CONSTRUCTS = ("if_", "for_", "while_", "switch", "blocks", "select", "call", "call")
    prelude = PRELUDE

    def __init__(self, random, size, without=()):
        self.random, self.size = random, size
        self.constructs = [getattr(self, name) for name in self.CONSTRUCTS if name not in without]
        self.without = without
        self.numbers = itertools.count()
        self.lines, self.visible, self.functions = [], [], []
        self.sum, self.depth, self.fuel, self.current = "%sum", 0, 0, None

    @classmethod
    def programs(cls, without=()):
        def write(random, size):
            return cls(random, size, without).program()

        return st.builds(write, st.randoms(use_true_random=True), st.integers(2, 24))

    def name(self):
        return f"%v{next(self.numbers)}"

    def emit(self, text):
        self.lines.append(text)

    def let(self, text, type_=None):
        name = self.name()
        self.emit(f"{name} = {text}")
        if type_:
            self.visible.append((name, type_))
        return name

    def constant(self, number, type_="index"):
        return self.let(f"arith.constant {number} : {type_}")

    def mix(self, value):
        self.sum = self.let(f"func.call @mix({self.sum}, {value}) : (i64, i64) -> i64")

    def number(self, below, type_="index"):
        """A value below the bound that only running can tell."""
        self.mix(self.constant(self.random.randrange(99), "i64"))
        value = self.let(f"arith.remui {self.sum}, {self.constant(below, 'i64')} : i64")
        return value if type_ == "i64" else self.let(f"arith.index_cast {value} : i64 to {type_}")

    def coin(self):
        return self.number(2, "index") and self.let(f"arith.trunci {self.sum} : i64 to i1")

    def pick(self, type_):
        found = [name for name, each in self.visible if each == type_]
        if not found or self.random.random() < 0.15:
            return self.fresh(type_)
        return self.random.choice(found[-3:] if self.random.random() < 0.6 else found)

    def some_types(self, least=0):
        return self.random.choices(self.TYPES, k=self.random.randint(least, 3))

    def passing(self, types):
        """`values : types` for a terminator: the checksum, and a pick of each type."""
        values = [self.pick(type_) for type_ in types]
        return f"{listed(self.sum, *values)} : {listed('i64', *types)}"

    def receive(self, types):
        self.sum, names = self.name(), [self.name() for _ in types]
        self.visible += zip(names, types, strict=True)
        return [self.sum, *names]

    def typed(self, names, types):
        return listed(*(f"{name}: {type_}" for name, type_ in zip(names, types, strict=True)))

    @contextmanager
    def scope(self):
        outer = self.visible.copy(), self.sum
        self.depth += 1
        yield
        self.depth -= 1
        self.visible, self.sum = outer

    @contextmanager
    def results(self, types):
        """Names the results of the op that the block starts to write."""
        first = len(self.lines)
        yield
        self.lines[first] = f"{listed(*self.receive(types))} = {self.lines[first]}"

    def statements(self, most=4):
        for _ in range(self.random.randint(0, most)):
            if self.fuel > 0 and self.depth < 4 and self.random.random() < 0.4:
                self.fuel -= 1
                self.random.choice(self.constructs)()
            else:
                self.random.choice(self.leaves())()

    def look(self):
        type_ = self.random.choice(self.TYPES)
        self.observe(self.pick(type_), type_)

    def region(self, types, closing="}", dialect="scf"):
        with self.scope():
            self.statements()
            self.emit(f"{dialect}.yield {self.passing(types)}")
        self.emit(closing)

    def select(self):
        type_ = self.random.choice(self.TYPES)
        choices = listed(self.coin(), self.pick(type_), self.pick(type_))
        self.let(f"arith.select {choices} : {type_}", type_)

    def if_(self):
        types, test = self.some_types(), self.coin()
        with self.results(types):
            self.emit(f"scf.if {test} -> ({listed('i64', *types)}) {{")
            self.region(types, "} else {")
            self.region(types)

    def switch(self):
        types, cases = self.some_types(), self.random.randint(0, 3)
        selector = self.number(cases + 1)
        with self.results(types):
            self.emit(f"scf.index_switch {selector} -> {listed('i64', *types)}")
            for label in [*(f"case {case}" for case in range(cases)), "default"]:
                self.emit(f"{label} {{")
                self.region(types)

    def for_(self, dialect="scf"):
        types = self.some_types()
        starts = [self.pick(type_) for type_ in types]
        bounds = f"0 to {self.random.randint(0, 3)}"
        if dialect == "scf":
            bounds = f"{self.constant(0)} to {self.number(4)} step {self.constant(1)}"
        starts.insert(0, self.sum)
        with self.results(types), self.scope():
            carried = listed(*map("{} = {}".format, self.receive(types), starts))
            head = f"{dialect}.for {self.name()} = {bounds} iter_args({carried})"
            self.emit(f"{head} -> ({listed('i64', *types)}) {{")
            self.region(types, dialect=dialect)

    def while_(self):
        before = self.some_types()
        after = before if self.random.random() < 0.6 else self.some_types()
        starts = [self.pick(type_) for type_ in before]
        trips, one, left = self.number(4, "i64"), self.constant(1, "i64"), self.name()
        starts.insert(0, self.sum)
        first = len(self.lines)
        with self.scope():
            carried = listed(
                f"{left} = {trips}", *map("{} = {}".format, self.receive(before), starts)
            )
            signature = f"({listed('i64', 'i64', *before)}) -> ({listed('i64', 'i64', *after)})"
            self.emit(f"scf.while ({carried}) : {signature} {{")
            self.statements()
            values, types = self.passing(after).split(" : ", 1)
            test = self.let(f"arith.cmpi sge, {left}, {one} : i64")
            self.emit(f"scf.condition({test}) {left}, {values} : i64, {types}")
        with self.scope():
            arguments = self.typed([left, *self.receive(after)], ["i64", "i64", *after])
            self.emit(f"}} do {{\n^bb0({arguments}):")
            self.statements()
            fewer = self.let(f"arith.subi {left}, {one} : i64")
            values, types = self.passing(before).split(" : ", 1)
            self.emit(f"scf.yield {fewer}, {values} : i64, {types}\n}}")
        self.lines[first] = f"{listed(self.name(), *self.receive(after))} = {self.lines[first]}"

    def blocks(self):
        types = self.some_types()
        with self.results(types), self.scope():
            self.emit(f"scf.execute_region -> ({listed('i64', *types)}) {{")
            self.block_graph("scf.yield", types)
            self.emit("}")

    def block_graph(self, leave, results):
        """Any graph, irreducible too. A block's first successor is later, and is taken once the
        fuel is gone."""
        count, random = self.random.randint(2, 6), self.random
        successors = [
            [
                random.randint(block + 1, count - 1),
                *random.choices(range(1, count), k=random.randint(0, 2)),
            ]
            if block < count - 1 and (block == 0 or random.random() < 0.9)
            else []
            for block in range(count)
        ]
        labels = [f"^b{next(self.numbers)}" for _ in range(count)]
        types, defined, outer = [self.some_types() for _ in range(count)], {}, self.visible
        fuel = self.constant(6, "i64")
        for block in range(count):
            inherited = [d for d in _dominators(successors, block) if d < block]
            self.visible = outer + [value for d in inherited for value in defined[d]]
            start = len(self.visible)
            if block:
                fuel = self.name()
                names = [fuel, *self.receive(types[block])]
                self.emit(f"{labels[block]}({self.typed(names, ['i64', 'i64', *types[block]])}):")
            self.statements(2)
            if successors[block]:
                self.branch(fuel, [(labels[each], types[each]) for each in successors[block]])
            else:
                self.emit(f"{leave} {self.passing(results)}")
            defined[block] = self.visible[start:]

    def branch(self, fuel, targets):
        zero, one = self.constant(0, "i64"), self.constant(1, "i64")
        left, choice = self.let(f"arith.subi {fuel}, {one} : i64"), self.number(len(targets), "i64")
        spent = self.let(f"arith.cmpi sle, {fuel}, {zero} : i64")
        choice = self.let(f"arith.select {spent}, {zero}, {choice} : i64")
        jumps = []
        for label, types in targets:
            values, types = self.passing(types).split(" : ", 1)
            jumps.append(f"{label}({left}, {values} : i64, {types})")
        if len(jumps) == 1:
            self.emit(f"cf.br {jumps[0]}")
        elif len(jumps) == 2 or "cf.switch" in self.without:
            first = self.let(f"arith.cmpi eq, {choice}, {zero} : i64")
            self.emit(f"cf.cond_br {first}, {listed(*jumps[:2])}")
        else:
            self.emit(
                f"cf.switch {choice} : i64, [default: {jumps[0]}, 1: {jumps[1]}, 2: {jumps[2]}]"
            )

    def call(self):
        """Calls a function written earlier, or, while its budget lasts, this or the next one."""
        done = self.functions[: self.functions.index(self.current)]
        if done and (
            self.current.name == "main" or "recursion" in self.without or self.random.random() < 0.7
        ):
            self.call_of(self.random.choice(done), "%budget")
        elif self.current.name != "main" and "recursion" not in self.without:
            callee = self.random.choice(self.functions[len(done) : -1][:2])
            one = self.constant(1, "i64")
            test = self.let(f"arith.cmpi sge, %budget, {one} : i64")
            with self.results(callee.results):
                self.emit(f"scf.if {test} -> ({listed('i64', *callee.results)}) {{")
                with self.scope():
                    names = self.call_of(callee, self.let(f"arith.subi %budget, {one} : i64"))
                    self.emit(f"scf.yield {listed(*names)} : {listed('i64', *callee.results)}")
                self.emit("} else {")
                self.region(callee.results)

    def call_of(self, callee, budget):
        values = [self.pick(type_) for type_ in callee.arguments]
        operands = listed(budget, self.sum, *values)
        names = self.receive(callee.results)
        self.emit(f"{listed(*names)} = func.call @{callee.name}({operands}) : {callee.type}")
        return names

    def function(self, function):
        self.current, self.visible, self.fuel = function, [], self.size // 3
        arguments = self.typed(
            ["%budget", *self.receive(function.arguments)], ["i64", "i64", *function.arguments]
        )
        visibility = "private" if self.random.random() < 0.7 else ""
        results = listed("i64", *function.results)
        self.emit(f"func.func {visibility} @{function.name}({arguments}) -> ({results}) {{")
        if "returns" not in self.without and self.random.random() < 0.3:
            self.block_graph("return", function.results)
        else:
            self.statements()
            self.emit(f"return {self.passing(function.results)}")
        self.emit("}")

    def begin_main(self):
        pass

    def program(self):
        count = self.random.randint(0, 3)
        self.functions = [
            Function(f"f{i}", self.some_types(), self.some_types()) for i in range(count)
        ]
        self.functions.append(Function("main", [], []))
        for function in self.functions[:-1]:
            self.function(function)
        self.current, self.visible, self.fuel = self.functions[-1], [], self.size
        self.emit("func.func @main() -> i64 {\n%budget = arith.constant 1 : i64")
        self.sum = self.constant(self.random.randrange(1000), "i64")
        self.begin_main()
        for _ in range(1 + self.size // 4):
            self.statements()
        for name, type_ in self.visible:
            if self.random.random() < 0.4:
                self.observe(name, type_)
        self.emit(f"return {self.sum} : i64\n}}")
        return self.prelude + "\n".join(self.lines) + "\n"


def _dominators(successors, block):
    def reached(avoiding):
        seen, pending = set(), [0]
        while pending:
            if (each := pending.pop()) not in seen and each != avoiding:
                seen.add(each)
                pending += successors[each]
        return seen

    if block not in reached(None):
        return [0]
    return [other for other in range(len(successors)) if block not in reached(other)]
