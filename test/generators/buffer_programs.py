"""Buffer programs: views, writes through aliases, globals, the stack and frees of their own."""

from generators.control_flow import PRELUDE, Writer

WHOLE, PART, UNRANKED, SMALL = "!whole", "!part", "!unranked", "!small"

_PRELUDE = """
!whole = memref<8xi64>
!part = memref<4xi64, strided<[1], offset: ?>>
!unranked = memref<*xi64>
!small = memref<4xi64>
memref.global "private" @state : !whole = dense<[3, 1, 4, 1, 5, 9, 2, 6]>
func.func private @release(%b: !whole, %really: i1) {
  scf.if %really { memref.dealloc %b : !whole }
  return
}
func.func private @twice(%b: !whole) -> !whole {
  %r = memref.alloc() : !whole
  linalg.add ins(%b, %b : !whole, !whole) outs(%r : !whole)
  return %r : !whole
}
"""


class BufferWriter(Writer):
    TYPES = (WHOLE, WHOLE, WHOLE, WHOLE, PART, PART, UNRANKED, SMALL)
    CONSTRUCTS = (*Writer.CONSTRUCTS, "affine_for", "parallel", "maybe")
    prelude = _PRELUDE + PRELUDE

    def __init__(self, random, size, without=()):
        super().__init__(random, size, without)
        self.writes = random.random() < 0.6  # Without writes, `resolve=clone` gets to clone.

    def leaves(self):
        always = [self.look, self.look, self.new, self.new, self.global_, self.indirect]
        frees = [] if "frees" in self.without else [self.own_free]
        return always + frees + [self.write, self.write, self.copy] * self.writes

    def filled(self, buffer, type_):
        self.emit(f"linalg.fill ins({self.number(1000, 'i64')} : i64) outs({buffer} : {type_})")
        return buffer

    def allocate(self):
        return self.filled(self.let(f"memref.alloc() : {WHOLE}"), WHOLE)

    def fresh(self, type_):
        if type_ == WHOLE:
            self.visible.append((self.allocate(), WHOLE))
            return self.visible[-1][0]
        if type_ == SMALL:
            if "view" in self.without or self.random.random() < 0.7:
                return self.filled(self.let(f"memref.alloc() : {SMALL}", SMALL), SMALL)
            room, shift = self.let("memref.alloc() : memref<64xi8>"), self.constant(16)
            view = self.let(f"memref.view {room}[{shift}][] : memref<64xi8> to {SMALL}", SMALL)
            return self.filled(view, SMALL)
        whole = self.pick(WHOLE)
        if type_ == PART:
            return self.let(
                f"memref.subview {whole}[{self.number(5)}] [4] [1] : {WHOLE} to {PART}", PART
            )
        return self.let(f"memref.cast {whole} : {WHOLE} to {UNRANKED}", UNRANKED)

    def element(self, buffer, type_):
        if type_ == UNRANKED:
            buffer, type_ = self.let(f"memref.cast {buffer} : {UNRANKED} to {WHOLE}", WHOLE), WHOLE
        index = self.constant(3 if type_ == WHOLE else self.random.randrange(4))
        return f"{buffer}[{index}] : {type_}"

    def observe(self, buffer, type_):
        self.mix(self.let(f"memref.load {self.element(buffer, type_)}"))

    def new(self):
        self.fresh(self.random.choice(self.TYPES))

    def write(self):
        type_ = self.random.choice(self.TYPES)
        place = self.element(self.pick(type_), type_)
        self.emit(f"memref.store {self.sum}, {place}")

    def copy(self):
        source, target = self.pick(WHOLE), self.let(f"memref.alloc() : {WHOLE}")
        self.emit(f"memref.copy {source}, {target} : {WHOLE} to {WHOLE}")
        self.visible.append((target, WHOLE))

    def global_(self):
        if self.random.random() < 0.3:
            self.let(f"memref.get_global @state : {WHOLE}", WHOLE)

    def indirect(self):
        if "indirect" not in self.without and self.random.random() < 0.3:
            type_ = f"({WHOLE}) -> {WHOLE}"
            callee = self.let(f"func.constant @twice : {type_}")
            self.let(f"func.call_indirect {callee}({self.pick(WHOLE)}) : {type_}", WHOLE)

    def own_free(self):
        """A buffer that nothing else sees, which the program frees always, sometimes or by half."""
        buffer, test, kind = self.allocate(), self.coin(), self.random.randrange(4)
        self.observe(buffer, WHOLE)
        if kind == 0:
            self.emit(f"memref.dealloc {buffer} : {WHOLE}")
        elif kind == 1:
            bigger = self.let(f"memref.realloc {buffer} : {WHOLE} to memref<16xi64>")
            part = f"memref.subview {bigger}[{self.number(5)}] [4] [1] : memref<16xi64> to {PART}"
            self.let(part, PART)
        else:
            if kind == 2:
                self.emit(f"scf.if {test} {{ memref.dealloc {buffer} : {WHOLE} }}")
            else:
                self.emit(f"func.call @release({buffer}, {test}) : ({WHOLE}, i1) -> ()")
            with self.results([]):
                self.emit(f"scf.if {test} -> i64 {{\nscf.yield {self.sum} : i64\n}} else {{")
                self.observe(buffer, WHOLE)
                self.emit(f"scf.yield {self.sum} : i64\n}}")

    def affine_for(self):
        self.for_("affine")

    def maybe(self):
        """An `scf.if` with no else, whose checksum leaves through a buffer."""
        cell = self.allocate()
        self.emit(f"scf.if {self.coin()} {{")
        self.effects_into(cell, self.constant(3))
        self.emit("}")
        self.observe(cell, WHOLE)

    def parallel(self):
        cell, index, writes = self.allocate(), self.name(), self.writes
        self.emit(f"scf.forall ({index}) in (4) {{")
        constructs, self.writes = self.constructs, False
        self.constructs = [each for each in constructs if each != self.call]
        self.effects_into(cell, index)
        self.constructs, self.writes = constructs, writes
        self.emit("}")
        self.observe(cell, WHOLE)

    def effects_into(self, cell, index):
        with self.scope():
            self.statements()
            self.emit(f"memref.store {self.sum}, {cell}[{index}] : {WHOLE}")

    def begin_main(self):
        self.filled(self.let(f"memref.alloca() : {WHOLE}", WHOLE), WHOLE)
