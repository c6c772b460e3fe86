"""Tensor programs whose values go wrong if any write is in place that must not be."""

from generators.control_flow import PRELUDE, Writer

WHOLE, HALF, DYNAMIC = "tensor<4xi64>", "tensor<2xi64>", "tensor<?xi64>"

_PRELUDE = """
func.func private @see(%sum: i64, %t: tensor<?xi64>) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %t, %c0 : tensor<?xi64>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%h = %sum) -> i64 {
    %x = tensor.extract %t[%i] : tensor<?xi64>
    %next = func.call @mix(%h, %x) : (i64, i64) -> i64
    scf.yield %next : i64
  }
  return %r : i64
}
"""


class TensorWriter(Writer):
    TYPES = (WHOLE, WHOLE, WHOLE, WHOLE, HALF, DYNAMIC)
    prelude = PRELUDE + _PRELUDE

    def leaves(self):
        often = [self.look, self.insert, self.insert, self.add]
        return [
            *often,
            *often,
            self.new,
            self.empty,
            self.insert_slice,
            self.update_slice,
            self.chain,
        ]

    def fresh(self, type_):
        kind = self.random.randrange(4)
        if type_ == DYNAMIC:
            whole = self.pick(WHOLE)
            if kind:
                return self.let(f"tensor.cast {whole} : {WHOLE} to {DYNAMIC}", DYNAMIC)
            size = self.let(f"arith.addi {self.number(3)}, {self.constant(2)} : index")
            return self.let(
                f"tensor.extract_slice {whole}[0] [{size}] [1] : {WHOLE} to {DYNAMIC}", DYNAMIC
            )
        if type_ == HALF and kind:
            return self.slice_of(self.pick(WHOLE), self.random.randrange(3))
        if kind == 0:
            numbers = self.random.sample(range(100), 4 if type_ == WHOLE else 2)
            return self.let(f"arith.constant dense<{numbers}> : {type_}", type_)
        if kind == 1:
            value = self.number(1000, "i64")
            return self.let(
                f"tensor.from_elements {value}, {self.sum}, {value}, {value} : {WHOLE}", WHOLE
            )
        value, room = self.number(1000, "i64"), self.room()
        return self.let(f"linalg.fill ins({value} : i64) outs({room} : {WHOLE}) -> {WHOLE}", WHOLE)

    def slice_of(self, whole, offset):
        return self.let(f"tensor.extract_slice {whole}[{offset}] [2] [1] : {WHOLE} to {HALF}", HALF)

    def empty(self):
        return self.let(f"tensor.empty() : {WHOLE}", "empty")

    def room(self):
        """A destination whose contents do not matter: new, shared with other ops, or in use."""
        found = [name for name, type_ in self.visible if type_ in ("empty", WHOLE)]
        return self.random.choice(found) if found and self.random.random() < 0.6 else self.empty()

    def new(self):
        self.fresh(self.random.choice(self.TYPES))

    def observe(self, tensor, type_):
        if type_ == "empty":
            return
        if self.random.random() < 0.5:
            self.mix(self.let(f"tensor.extract {tensor}[{self.constant(1)}] : {type_}"))
            return
        if type_ != DYNAMIC:
            tensor = self.let(f"tensor.cast {tensor} : {type_} to {DYNAMIC}")
        self.sum = self.let(f"func.call @see({self.sum}, {tensor}) : (i64, {DYNAMIC}) -> i64")

    def inserted(self, tensor, type_):
        place = f"{tensor}[{self.constant(self.random.choice([0, 1, 1]))}]"
        return self.let(f"tensor.insert {self.number(1000, 'i64')} into {place} : {type_}")

    def insert(self):
        type_ = self.random.choice(self.TYPES)
        self.visible.append((self.inserted(self.pick(type_), type_), type_))

    def chain(self):
        """Long enough to be cut for the analysis."""
        tensor = self.pick(WHOLE)
        for _ in range(self.random.choice([2, 2, 2, 15])):
            tensor = self.inserted(tensor, WHOLE)
        self.visible.append((tensor, WHOLE))

    def add(self):
        inputs = f"{self.pick(WHOLE)}, {self.pick(WHOLE)} : {WHOLE}, {WHOLE}"
        self.let(f"linalg.add ins({inputs}) outs({self.room()} : {WHOLE}) -> {WHOLE}", WHOLE)

    def put(self, half, whole, offset):
        self.let(
            f"tensor.insert_slice {half} into {whole}[{offset}] [2] [1] : {HALF} into {WHOLE}",
            WHOLE,
        )

    def insert_slice(self):
        self.put(self.pick(HALF), self.pick(WHOLE), self.random.randrange(3))

    def update_slice(self):
        whole, offset = self.pick(WHOLE), self.random.randrange(3)
        half = self.inserted(self.slice_of(whole, offset), HALF)
        self.visible.append((half, HALF))
        self.put(half, whole, offset)
