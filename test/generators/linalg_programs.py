"""Random linalg-on-tensor programs, with the results that NumPy computes for them.

Values are small whole numbers in f32, so any order of summation gives exactly the same result.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

EXTENTS = (1, 2, 2, 3, 4, 4, 6, 8)
BINARY = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "maximumf": np.maximum}


def type_of(shape, dynamic):
    sizes = ("?" if unknown else str(n) for n, unknown in zip(shape, dynamic, strict=True))
    return f"tensor<{'x'.join([*sizes, 'f32'])}>"


def listed(items):
    return ", ".join(map(str, items))


def loops(numbers):
    return [f"d{n}" for n in numbers]


@dataclass(eq=False)
class Tensor:
    name: str
    data: np.ndarray
    dynamic: tuple

    def __post_init__(self):
        self.data = np.asarray(self.data, np.float32)
        self.shape, self.rank = self.data.shape, self.data.ndim
        self.type = type_of(self.shape, self.dynamic)

    def axes(self):
        return [(self, axis) for axis in range(self.rank)]


@dataclass
class Program:
    text: str
    inputs: list
    expected: list

    def __repr__(self):
        return self.text


class Writer:
    """An axis of a new tensor is given as a number, or as the (tensor, axis) that it is like."""

    def __init__(self, random):
        self.random = random
        self.numbers = np.random.default_rng(random.randrange(1 << 32))
        self.dynamic_share = random.choice([0, 0, 0.3])
        self.lines, self.arguments, self.tensors, self.shared = [], [], [], {}
        self.names = (f"%v{n}" for n in itertools.count())

    def chance(self, probability):
        return self.random.random() < probability

    def emit(self, text):
        self.lines.append(f"  {(name := next(self.names))} = {text}")
        return name

    def once(self, text):
        if text not in self.shared or self.chance(0.2):
            self.shared[text] = self.emit(text)
        return self.shared[text]

    def index(self, number):
        return self.once(f"arith.constant {number} : index")

    def scalar(self, number):
        return self.once(f"arith.constant {number:.1f} : f32")

    def dim(self, tensor, axis):
        return self.once(f"tensor.dim {tensor.name}, {self.index(axis)} : {tensor.type}")

    def size(self, tensor, axis):
        return self.dim(tensor, axis) if tensor.dynamic[axis] else tensor.shape[axis]

    def empty(self, axes):
        shape = [a if isinstance(a, int) else a[0].shape[a[1]] for a in axes]
        dynamic = tuple(not isinstance(a, int) and a[0].dynamic[a[1]] for a in axes)
        sizes = [self.dim(*a) for a, unknown in zip(axes, dynamic, strict=True) if unknown]
        name = self.once(f"tensor.empty({listed(sizes)}) : {type_of(shape, dynamic)}")
        return Tensor(name, np.zeros(shape), dynamic)

    def filled(self, axes, number):
        t = self.empty(axes)
        text = f"linalg.fill ins({self.scalar(number)} : f32) outs({t.name} : {t.type}) -> {t.type}"
        return Tensor(self.once(text), t.data + number, t.dynamic)

    def argument(self, shape, dynamic=None):
        dynamic = dynamic or tuple(self.chance(self.dynamic_share) for _ in shape)
        tensor = Tensor(next(self.names), self.numbers.integers(-3, 4, shape), dynamic)
        self.arguments.append(tensor)
        return tensor

    def other(self, shape):
        """An earlier tensor of this shape, an argument or a constant."""
        shape, static = tuple(shape), (False,) * len(shape)
        if (alike := [t for t in self.tensors if t.shape == shape]) and self.chance(0.8):
            return self.random.choice(alike)
        if self.chance(0.6):
            return self.argument(shape, static if self.chance(0.7) else None)
        data = self.numbers.integers(-3, 4, () if self.chance(0.4) else shape).astype(float)
        name = self.emit(f"arith.constant dense<{data.tolist()}> : {type_of(shape, static)}")
        return Tensor(name, np.broadcast_to(data, shape), static)

    def generic(self, reads, outs, written, count, body, data):
        """`reads` pairs tensors with their indices. `body` has %a0.. and %o0.., and yields."""
        maps = [indices for _, indices in reads] + [loops(written)] * len(outs)
        maps = [f"affine_map<({listed(loops(range(count)))}) -> ({listed(m)})>" for m in maps]
        kinds = ['"parallel"' if n in written else '"reduction"' for n in range(count)]
        ins, types = [t for t, _ in reads], listed(t.type for t in outs)
        arguments = [f"%a{n}: f32" for n in range(len(ins))]
        arguments += [f"%o{n}: f32" for n in range(len(outs))]
        name = next(self.names)
        self.lines += [
            f"  {name}:{len(outs)} = linalg.generic "
            f"{{indexing_maps = [{listed(maps)}], iterator_types = [{listed(kinds)}]}}",
            f"    ins({listed(t.name for t in ins)} : {listed(t.type for t in ins)})" * bool(ins),
            f"    outs({listed(t.name for t in outs)} : {types}) {{",
            f"  ^bb0({listed(arguments)}):",
            *(f"    {line}" for line in body),
            f"  }} -> ({types})",
        ]
        return [Tensor(f"{name}#{n}", data[n], out.dynamic) for n, out in enumerate(outs)]

    def pointwise(self, x, body, data, reads=(), out=None):
        every = range(x.rank)
        body = [*body, "linalg.yield %r : f32"]
        out = out or self.empty(x.axes())
        return self.generic([(x, loops(every)), *reads], [out], every, x.rank, body, [data])[0]

    def named(self, op, ins, out, data, attributes="", suffix=None):
        operands = f"ins({listed(t.name for t in ins)} : {listed(t.type for t in ins)})"
        suffix = f"-> {out.type}" if suffix is None else suffix
        text = f"linalg.{op} {attributes} {operands} outs({out.name} : {out.type}) {suffix}"
        return Tensor(self.emit(text), data, out.dynamic)

    def start(self, axes):
        """What a reduction starts from: usually zero, at times a tensor that is still needed."""
        zeros = self.filled(axes, self.random.choice([0, 0, 0, 1]))
        return self.other(zeros.shape) if self.chance(0.2) else zeros

    # Each method below makes one or more tensors from `x`, or None if `x` does not suit it.

    def binary(self, x):
        order = list(range(x.rank))
        if self.chance(0.5):
            order = self.random.sample(order, self.random.randint(0, x.rank))
        y, indices = self.other([x.shape[n] for n in order]), loops(order)
        data = y.data
        if order and not y.dynamic[0] and not x.dynamic[order[0]] and self.chance(0.15):
            indices[0], data = f"{y.shape[0] - 1} - {indices[0]}", data[::-1]
        shape = [n if axis in order else 1 for axis, n in enumerate(x.shape)]
        data = data.transpose(np.argsort(order)).reshape(shape)
        op = self.random.choice([*BINARY, "addf"])
        out = self.other(x.shape) if self.chance(0.1) else None
        body = [f"%r = arith.{op} %a0, %a1 : f32"]
        return self.pointwise(x, body, BINARY[op](x.data, data), [(y, indices)], out)

    def update(self, x):
        y = self.other(x.shape)
        return self.pointwise(x, ["%r = arith.subf %o0, %a0 : f32"], y.data - x.data, out=y)

    def checked(self, x):
        body = [
            f"%ok = arith.cmpf olt, %a0, {self.scalar(1000)} : f32",
            'cf.assert %ok, "too large"',
            "%r = arith.negf %a0 : f32",
        ]
        return self.pointwise(x, body, -x.data)

    def indexed(self, x):
        if x.rank:
            axis = self.random.randrange(x.rank)
            body = [
                f"%i = linalg.index {axis} : index",
                "%n = arith.index_cast %i : index to i32",
                "%f = arith.sitofp %n : i32 to f32",
                "%r = arith.addf %a0, %f : f32",
            ]
            return self.pointwise(x, body, x.data + np.indices(x.shape)[axis])

    def gather(self, x):
        if x.rank:
            axis, every = self.random.randrange(x.rank), range(x.rank)
            size, (zero, one) = self.dim(x, axis), map(self.index, range(2))
            body = [f"%i{n} = linalg.index {n} : index" for n in every]
            if flips := self.chance(0.4):
                body += [f"%l = arith.subi {size}, {one} : index"]
                body += [f"%j = arith.subi %l, %i{axis} : index"]
            else:
                body += [f"%l = arith.cmpi eq, {size}, {one} : index"]
                body += [f"%j = arith.select %l, {zero}, %i{axis} : index"]
            place = listed("%j" if n == axis else f"%i{n}" for n in every)
            body += [f"%r = tensor.extract {x.name}[{place}] : {x.type}", "linalg.yield %r : f32"]
            data = np.flip(x.data, axis) if flips else x.data
            return self.generic([], [self.empty(x.axes())], every, x.rank, body, [data])

    def transpose(self, x):
        if x.rank > 1:
            order = self.random.sample(range(x.rank), x.rank)
            out, data = self.empty([(x, n) for n in order]), x.data.transpose(order)
            return self.named("transpose", [x], out, data, suffix=f"permutation = {order}")

    def broadcast(self, x):
        if x.rank < 4:
            axis, axes = self.random.randint(0, x.rank), x.axes()
            axes.insert(axis, self.random.choice(EXTENTS))
            out = self.empty(axes)
            data = np.expand_dims(x.data, axis) + out.data
            return self.named("broadcast", [x], out, data, suffix=f"dimensions = [{axis}]")

    def reduce(self, x):
        if not x.rank:
            return None
        gone = tuple(
            sorted(self.random.sample(range(x.rank), self.random.randint(1, min(2, x.rank))))
        )
        kept = [n for n in range(x.rank) if n not in gone]
        out, read = self.start([(x, n) for n in kept]), [(x, loops(range(x.rank)))]
        total = out.data + x.data.sum(gone)
        kind = self.random.randrange(3)
        if kind == 0 and out.dynamic == tuple(x.dynamic[n] for n in kept):
            region = "(%e: f32, %s: f32) { %t = arith.addf %e, %s : f32  linalg.yield %t : f32 }"
            return self.named("reduce", [x], out, total, suffix=f"dimensions = {[*gone]} {region}")
        if kind == 1:
            top = self.filled([(x, n) for n in kept], -9)
            body = ["%s = arith.addf %a0, %o0 : f32", "%m = arith.maximumf %a0, %o1 : f32"]
            data = [total, np.maximum(-9, x.data.max(gone))]
            return self.generic(
                read, [out, top], kept, x.rank, [*body, "linalg.yield %s, %m : f32, f32"], data
            )
        alternating = out.data  # The order of this reduction matters.
        for element in x.data.transpose([*gone, *kept]).reshape(-1, *out.shape):
            alternating = element - alternating
        body = ["%s = arith.subf %a0, %o0 : f32", "linalg.yield %s : f32"]
        return self.generic(read, [out], kept, x.rank, body, [alternating])

    def normalize(self, x):
        if x.rank:
            every = loops(range(x.rank))
            body = ["%s = arith.addf %a0, %o0 : f32", "linalg.yield %s : f32"]
            out, kept = self.filled(x.axes()[:-1], 0), range(x.rank - 1)
            (total,) = self.generic([(x, every)], [out], kept, x.rank, body, [x.data.sum(-1)])
            data = x.data - total.data[..., None]
            return self.pointwise(
                x, ["%r = arith.subf %a0, %a1 : f32"], data, [(total, every[:-1])]
            )

    def matmul(self, x, columns=None):
        if x.rank in (2, 3):
            y = self.other(
                [*x.shape[:-2], x.shape[-1], columns or self.random.choice([*EXTENTS, 12])]
            )
            out = self.start([*x.axes()[:-1], (y, y.rank - 1)])
            op = "matmul" if x.rank == 2 else "batch_matmul"
            return self.named(op, [x, y], out, out.data + x.data @ y.data)

    def residual(self, x):
        if hidden := self.matmul(x):
            y = self.matmul(self.bounded(hidden), x.shape[-1])
            body, every = ["%r = arith.addf %a0, %a1 : f32"], loops(range(x.rank))
            if self.chance(0.6):
                bias = self.other(x.shape[-1:])
                y = self.pointwise(y, body, y.data + bias.data, [(bias, every[-1:])])
            return self.pointwise(x, body, x.data + y.data, [(y, every)])

    def convolve(self, x):
        if x.rank != 3 or x.dynamic[2]:
            return None
        x = self.pad(x, [2]) if self.chance(0.6) else x
        window, stride = self.random.randint(1, min(3, x.shape[2])), self.random.randint(1, 2)
        windows = np.lib.stride_tricks.sliding_window_view(x.data, window, 2)[:, :, ::stride]
        steps = (
            f"{{dilations = dense<1> : vector<1xi64>, strides = dense<{stride}> : vector<1xi64>}}"
        )
        if self.chance(0.3):
            out = self.filled([(x, 0), (x, 1), windows.shape[2]], -9)
            data = np.maximum(-9, windows.max(3))
            return self.named("pooling_ncw_max", [x, self.empty([window])], out, data, steps)
        weights = self.other([self.random.choice(EXTENTS), x.shape[1], window])
        if weights.dynamic[2]:
            return None
        out = self.start([(x, 0), (weights, 0), windows.shape[2]])
        data = out.data + np.einsum("ncwk,fck->nfw", windows, weights.data)
        return self.named("conv_1d_ncw_fcw", [x, weights], out, data, steps)

    def pad(self, x, axes=None):
        if not x.rank:
            return None
        axes = axes or [axis for axis in range(x.rank) if self.chance(0.5)]
        low, high = ([self.random.randint(0, 2) * (n in axes) for n in range(x.rank)] for _ in "lh")
        return self.padded(x, low, high, self.random.randint(-1, 1))

    def padded(self, x, low, high, number):
        data = np.pad(x.data, list(zip(low, high, strict=True)), constant_values=number)
        region = f"^bb0({listed(f'%p{n}: index' for n in range(x.rank))}):"
        region += f" tensor.yield {self.scalar(number)} : f32"
        types = f"{x.type} to {type_of(data.shape, x.dynamic)}"
        name = self.emit(f"tensor.pad {x.name} low{low} high{high} {{ {region} }} : {types}")
        return Tensor(name, data, x.dynamic)

    def concat(self, x):
        if not x.rank:
            return None
        axis, pieces = self.random.randrange(x.rank), [x]
        for _ in range(self.random.randint(1, 2)):
            shape = list(x.shape)
            shape[axis] = shape[axis] if self.chance(0.6) else self.random.choice(EXTENTS)
            piece = self.other(shape)
            piece = self.binary(piece) if self.chance(0.5) else piece
            pieces.insert(self.random.randint(0, len(pieces)), piece)
        data = np.concatenate([piece.data for piece in pieces], axis)
        dynamic = tuple(
            (any if n == axis else all)(piece.dynamic[n] for piece in pieces) for n in range(x.rank)
        )
        types = f"({listed(p.type for p in pieces)}) -> {type_of(data.shape, dynamic)}"
        name = self.emit(f"tensor.concat dim({axis}) {listed(p.name for p in pieces)} : {types}")
        return Tensor(name, data, dynamic)

    def sliced(self, x, axis, start, size, stride=1):
        entries = [(0, self.size(x, n), 1) for n in range(x.rank)]
        entries[axis] = (self.index(start) if self.chance(0.1) else start, size, stride)
        data = x.data.take(range(start, start + size * stride, stride), axis)
        dynamic = [unknown and n != axis for n, unknown in enumerate(x.dynamic)]
        if size == 1 and self.chance(0.5):
            data = data.squeeze(axis)
            del dynamic[axis]
        place = " ".join(f"[{listed(column)}]" for column in zip(*entries, strict=True))
        types = f"{x.type} to {type_of(data.shape, dynamic)}"
        return Tensor(
            self.emit(f"tensor.extract_slice {x.name}{place} : {types}"), data, tuple(dynamic)
        )

    def slice(self, x):
        if x.rank:
            axis, stride = self.random.randrange(x.rank), self.random.choice([1, 1, 2])
            start = self.random.randrange(x.shape[axis])
            size = self.random.randint(1, len(range(start, x.shape[axis], stride)))
            return self.sliced(x, axis, start, size, stride)

    def split(self, x):
        if x.rank and x.shape[axis := self.random.randrange(x.rank)] > 1:
            cut = self.random.randrange(1, x.shape[axis])
            return [self.sliced(x, axis, 0, cut), self.sliced(x, axis, cut, x.shape[axis] - cut)]

    def collapse(self, x):
        if x.rank > 1:
            axis = self.random.randrange(x.rank - 1)
            data = x.data.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])
            dynamic = (*x.dynamic[:axis], any(x.dynamic[axis : axis + 2]), *x.dynamic[axis + 2 :])
            types = f"{x.type} into {type_of(data.shape, dynamic)}"
            text = f"tensor.collapse_shape {x.name} {grouped(x.rank, axis)} : {types}"
            return Tensor(self.emit(text), data, dynamic)

    def expand(self, x):
        if not 0 < x.rank < 4:
            return None
        axis = self.random.randrange(x.rank)
        inner = self.random.choice([n for n in range(1, 9) if x.shape[axis] % n == 0])
        sizes = [self.size(x, n) for n in range(x.rank)]
        outer = x.shape[axis] // inner
        if x.dynamic[axis]:
            outer = self.emit(f"arith.divsi {sizes[axis]}, {self.index(inner)} : index")
        sizes[axis : axis + 1] = outer, inner
        data = x.data.reshape(*x.shape[:axis], -1, inner, *x.shape[axis + 1 :])
        dynamic = tuple(isinstance(size, str) for size in sizes)
        result = type_of(data.shape, dynamic)
        text = f"tensor.expand_shape {x.name} {grouped(x.rank + 1, axis)} output_shape "
        return Tensor(self.emit(f"{text}[{listed(sizes)}] : {x.type} into {result}"), data, dynamic)

    def insert(self, x):
        """An op that the rewrites do not understand."""
        if x.rank:
            data, place = x.data.copy(), listed([self.index(0)] * x.rank)
            data.flat[0] = 5
            text = f"tensor.insert {self.scalar(5)} into {x.name}[{place}] : {x.type}"
            return Tensor(self.emit(text), data, x.dynamic)

    def bounded(self, x):
        if np.abs(x.data).max() <= 20:
            return x
        return self.pointwise(
            x, [f"%r = arith.remf %a0, {self.scalar(7)} : f32"], np.fmod(x.data, 7)
        )


def grouped(rank, axis):
    return [[n, n + 1] if n == axis else [n] for n in range(rank) if n != axis + 1]


STEPS = [
    *(Writer.binary, Writer.binary, Writer.binary, Writer.update, Writer.checked, Writer.indexed),
    *(Writer.gather, Writer.transpose, Writer.transpose, Writer.broadcast, Writer.reduce),
    *(Writer.normalize, Writer.matmul, Writer.matmul, Writer.residual, Writer.convolve),
    *(Writer.convolve, Writer.pad, Writer.concat, Writer.concat, Writer.slice, Writer.split),
    *(Writer.collapse, Writer.expand, Writer.insert),
]


def random_program(random):
    writer = Writer(random)
    tensors = writer.tensors
    shape = [random.choice(EXTENTS) for _ in range(random.randint(2, 3))]
    steps = random.sample(STEPS, random.randint(4, len(STEPS)))  # Few kinds meet more often.
    if writer.chance(0.3):  # A convolutional network.
        shape = [random.randint(1, 2), random.randint(1, 3), random.randint(16, 48)]
        steps = [Writer.convolve] * 5 + [Writer.binary, *steps[:4]]
    tensors.append(writer.argument(shape))
    for _ in range(random.randint(2, 16)):
        x = tensors[-1] if writer.chance(0.75) else random.choice(tensors)
        if math.prod(x.shape) < 1500:
            made = random.choice(steps)(writer, x) or []
            tensors += map(writer.bounded, made if isinstance(made, list) else [made])
    if tensors[-1].rank and writer.chance(0.5):  # A small result leaves room to lower the peak.
        made = writer.reduce(tensors[-1])
        tensors += made if isinstance(made, list) else [made]
    body = "\n".join(filter(None, writer.lines))
    unused = [t for t in tensors[1:-1] if body.count(f"{t.name} ") + body.count(f"{t.name},") < 2]
    results = [t for t in tensors[1:-1] if writer.chance(0.6 if t in unused else 0.05)]
    results.append(tensors[-1])
    arguments = listed(f"{t.name}: {t.type}" for t in writer.arguments)
    types = listed(t.type for t in results)
    text = f"func.func @main({arguments}) -> ({types}) {{\n{body}\n"
    text += f"  return {listed(t.name for t in results)} : {types}\n}}\n"
    return Program(text, [t.data for t in writer.arguments], [t.data for t in results])


def linalg_programs():
    return st.randoms(use_true_random=True).map(random_program)
