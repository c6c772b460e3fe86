"""Checked execution finds each fault, and names the lines marked fault, born and died."""

import re

import pytest

import bufferkit as bk

PRELUDE = """
!m = memref<4xi64>
memref.global "private" constant @table : !m = dense<1>
func.func @main(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k = arith.constant 7 : i64
"""
BORN = "%a = memref.alloc() : !m // born\n"
FREE = "memref.dealloc %a : !m"

# Each is called with %n = 4.
FAULTS = {
    "leak": (r"leak: memref<4xi64> .*\(32 bytes\)", "%a = memref.alloc() : !m // fault"),
    "leak in a loop": (
        r"leak: 4 buffers .*\(128 bytes\)",
        "scf.for %i = %c0 to %n step %c1 {\n%a = memref.alloc() : !m // fault\n}",
    ),
    "double free": ("double free", f"{BORN}{FREE} // died\n{FREE} // fault"),
    "double free after the address is reused": (
        "double free",
        f"{BORN}{FREE} // died\n%b = memref.alloc() : !m\n{FREE} // fault",
    ),
    "unranked double free": (
        "double free",
        f"""{BORN}%u = memref.cast %a : !m to memref<*xi64>
        {FREE} // died
        memref.dealloc %u : memref<*xi64> // fault""",
    ),
    "free of the stack": ("non-heap", f"%a = memref.alloca() : !m // born\n{FREE} // fault"),
    "free of a global": ("non-heap", f"%a = memref.get_global @table : !m\n{FREE} // fault"),
    "write to a constant": (
        "read-only",
        "%a = memref.get_global @table : !m\nmemref.store %k, %a[%c0] : !m // fault",
    ),
    "read after free": (
        "use after free: read",
        f"{BORN}{FREE} // died\n%x = memref.load %a[%c0] : !m // fault",
    ),
    "linalg after free, through a view": (
        "use after free: write",
        f"""{BORN}%v = memref.subview %a[0] [2] [1] : !m to memref<2xi64, strided<[1]>>
        {FREE} // died
        linalg.fill ins(%k : i64) outs(%v : memref<2xi64, strided<[1]>>) // fault""",
    ),
    "copy after free": (
        "use after free: read",
        f"{BORN}%b = memref.alloca() : !m\n{FREE} // died\nmemref.copy %a, %b : !m to !m // fault",
    ),
    "use after realloc": (
        "use after free",
        f"""{BORN}%b = memref.realloc %a : !m to memref<9xi64> // died
        memref.store %k, %a[%c0] : !m // fault""",
    ),
    "use after scope": (
        "use after free",
        """%s = memref.alloca_scope -> !m {
          %a = memref.alloca() : !m // born
          memref.alloca_scope.return %a : !m // died
        }
        memref.store %k, %s[%c0] : !m // fault""",
    ),
    "index past the end": (
        "out-of-bounds write: index 4 on axis 0 of extent 4",
        f"{BORN}memref.store %k, %a[%n] : !m // fault",
    ),
    "negative affine index": (
        "out-of-bounds write: index -1",
        f"{BORN}affine.store %k, %a[symbol(%n) - 5] : !m // fault",
    ),
    "index into the next row": (
        "index 4 on axis 1",
        """%a = memref.alloc() : memref<4x4xi64> // born
        memref.store %k, %a[%c0, %n] : memref<4x4xi64> // fault""",
    ),
    "subview past the end": (
        "out-of-bounds view: index 4",
        f"""{BORN}%v = memref.subview %a[1] [%n] [1] // fault
            : !m to memref<?xi64, strided<[1], offset: 1>>""",
    ),
    "view past the arena": (
        "out-of-bounds view: bytes 4 to 36 of a buffer of 32",
        """%a = memref.alloc() : memref<32xi8> // born
        %v = memref.view %a[%n][] : memref<32xi8> to !m // fault""",
    ),
    "reinterpreted as longer": (
        "out-of-bounds write: bytes 32 to 40",
        f"""{BORN}%v = memref.reinterpret_cast %a to offset: [0], sizes: [8], strides: [1]
            : !m to memref<8xi64>
        memref.store %k, %v[%n] : memref<8xi64> // fault""",
    ),
    "vector past the end": (
        "out-of-bounds write: index 4",
        f"""{BORN}%v = vector.broadcast %k : i64 to vector<4xi64>
        vector.transfer_write %v, %a[%c1] {{in_bounds = [true]}} : vector<4xi64>, !m // fault""",
    ),
    "enabled lane past the end": (
        "out-of-bounds write: bytes 32 to 40",
        f"""{BORN}%v = vector.broadcast %k : i64 to vector<8xi64>
        %m = vector.create_mask %n : vector<8xi1>
        vector.maskedstore %a[%c0], %m, %v : !m, vector<8xi1>, vector<8xi64>
        vector.maskedstore %a[%c1], %m, %v : !m, vector<8xi1>, vector<8xi64> // fault""",
    ),
    "copy of another length": (
        "do not agree",
        """%a = memref.alloca(%n) : memref<?xi64>
        %b = memref.alloca(%c1) : memref<?xi64>
        memref.copy %a, %b : memref<?xi64> to memref<?xi64> // fault""",
    ),
    "buffer never stored": (
        "not a buffer",
        """%list = memref.alloca() : memref<1x!m>
        %a = memref.load %list[%c0] : memref<1x!m>
        memref.store %k, %a[%c0] : !m // fault""",
    ),
    "division by zero": (
        "division by zero",
        "%z = arith.subi %n, %n : index\n%q = arith.remui %n, %z : index // fault",
    ),
    "division that overflows, in a linalg op": (
        "lowest integer by -1",
        """%a = memref.alloca() : memref<i32>
        %lowest = arith.constant -2147483648 : i32
        %four = arith.index_cast %n : index to i32
        linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []}
            outs(%a : memref<i32>) {
        ^bb0(%unused: i32):
          %three = arith.constant 3 : i32
          %minus_one = arith.subi %three, %four : i32
          %q = arith.divsi %lowest, %minus_one : i32 // fault
          linalg.yield %q : i32
        }""",
    ),
    "endless recursion": ("stack overflow", "func.call @main(%n) : (index) -> ()"),
    "huge stack buffer": (
        "stack overflow",
        "%a = memref.alloca() : memref<4000000000xi8> // fault",
    ),
}


def marked_lines(source):
    lines = enumerate(source.splitlines(), 1)
    return {found[1]: n for n, line in lines if (found := re.search(r"// (\w+)$", line))}


@pytest.mark.parametrize("name", FAULTS)
def test_fault(name):
    message, body = FAULTS[name]
    source = f"{PRELUDE}{body}\nreturn }}"
    program = bk.compile(bk.parse(source), check=True, pipeline=False)
    for _ in range(2):  # The process and the program both live on.
        with pytest.raises(bk.Error, match=message) as failure:
            program(4)
    report = failure.value.diagnostics[0]
    places = [each.location.line for each in (report, *report.notes)]
    reported = dict(zip(("fault", "born", "died"), places, strict=False))
    assert marked_lines(source).items() <= reported.items()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return %x, %x : !m, !m", "the caller frees result 0 .* not on the heap"),
        ("%a = memref.alloc() : !m\n return %a, %a : !m, !m", "double free.* result 1"),
        (f"%a = memref.alloc() : !m\n{FREE}\n return %a, %a : !m, !m", "use after free: result 0"),
        ("memref.dealloc %x : !m\n return %x, %x : !m, !m", "(?s)non-heap.*argument 0"),
    ],
)
def test_the_calling_convention_is_checked(body, message):
    module = bk.parse(f"!m = memref<4xi64>\nfunc.func @main(%x: !m) -> (!m, !m) {{ {body} }}")
    with pytest.raises(bk.Error, match=message):
        bk.compile(module, check=True, pipeline=False)([1, 2, 3, 4])


def test_a_program_with_frees_is_not_mended_unless_asked():
    used = "%b = memref.alloc() : !m\nmemref.store %k, %b[%c0] : !m"
    module = bk.parse(f"{PRELUDE}{BORN}{FREE}\n{used}\nreturn }}")
    with pytest.raises(bk.Error, match=r"(?s)leak.*checked as it stands"):
        bk.compile(module, check=True)(4)
    assert bk.compile(module, check=True, pipeline=True)(4) is None
    assert bk.compile(bk.parse(f"{PRELUDE}{used}\nreturn }}"), check=True)(4) is None


def test_a_planned_buffer_dies_when_its_place_is_poisoned():
    source = """
    !bytes = memref<?xi8, strided<[1], offset: ?>>
    func.func private @bufferkit_poison(%bytes: !bytes) { return }
    func.func @main(%start: index) {
      %c0 = arith.constant 0 : index
      %k = arith.constant 7 : i64
      %n = arith.constant 32 : index
      %arena = memref.alloca() : memref<64xi8>
      %a = memref.view %arena[%c0][] {bufferkit.planned} : memref<64xi8> to memref<4xi64>
      %range = memref.subview %arena[%start] [%n] [1] : memref<64xi8> to !bytes
      func.call @bufferkit_poison(%range) : (!bytes) -> ()
      memref.store %k, %a[%c0] : memref<4xi64>
      return
    }"""
    program = bk.compile(bk.parse(source), check=True, pipeline=False)
    program(32)
    with pytest.raises(bk.Error, match=r"(?s):12:.*use after free.*:9:.*:11:"):
        program(0)


@pytest.mark.parametrize("check", [False, True])
def test_unusual_but_sound_programs_pass(check):
    source = f"""{PRELUDE.replace("(%n: index)", "(%n: index) -> i64")}
      %empty = memref.alloc(%c0) : memref<?xi64>
      linalg.fill ins(%k : i64) outs(%empty : memref<?xi64>)
      memref.dealloc %empty : memref<?xi64>
      %a = memref.alloc() : memref<2x4xi64>
      %b = memref.alloca() : memref<2x4xi64>
      %wide = vector.broadcast %k : i64 to vector<3x8xi64>
      vector.transfer_write %wide, %a[%c0, %c0] : vector<3x8xi64>, memref<2x4xi64>
      %from = memref.cast %a : memref<2x4xi64> to memref<*xi64>
      %to = memref.cast %b : memref<2x4xi64> to memref<*xi64>
      func.call @copy(%from, %to) : (memref<*xi64>, memref<*xi64>) -> ()
      memref.dealloc %from : memref<*xi64>
      %read = vector.transfer_read %b[%c0, %c0], %k : memref<2x4xi64>, vector<2x4xi64>
      %sum = vector.multi_reduction <add>, %read, %k [0, 1] : vector<2x4xi64> to i64
      return %sum : i64
    }}
    func.func private @copy(%from: memref<*xi64>, %to: memref<*xi64>) {{
      memref.copy %from, %to : memref<*xi64> to memref<*xi64>
      return
    }}"""
    assert bk.compile(bk.parse(source), check=check, pipeline=False)(4) == 63
