"""A thin writer of LLVM assembly, whose values are numbers or vectors of them.

LLVM's time goes with the number of lines, so within a basic block nothing is written twice.
"""

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

Kind = Literal["double", "i64", "i1", "ptr"]
FLOAT_OPS = {"add": "fadd contract", "sub": "fsub contract", "mul": "fmul contract", "div": "fdiv"}
# The predicates for doubles and for integers.
COMPARISONS = {"lt": ("olt", "slt"), "le": ("ole", "sle"), "eq": ("oeq", "eq"), "ne": ("une", "ne")}


@cache
def _type_name(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


class Register:
    """A value in the code. Its Python operators emit instructions."""

    __slots__ = ("code", "kind", "lanes", "name", "type")

    def __init__(self, code: "Assembly", name: str, kind: Kind, lanes: int = 1) -> None:
        self.code = code
        self.name = name
        self.kind = kind
        self.lanes = lanes
        self.type = _type_name(kind, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __add__(self, other: "Operand") -> "Register":
        return self.code.binary("add", self, other)

    def __sub__(self, other: "Operand") -> "Register":
        return self.code.binary("sub", self, other)

    def __rsub__(self, other: "Operand") -> "Register":
        return self.code.binary("sub", other, self)

    def __mul__(self, other: "Operand") -> "Register":
        return self.code.binary("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Register":
        return self.code.binary("div", self, other)

    def __rtruediv__(self, other: "Operand") -> "Register":
        return self.code.binary("div", other, self)

    def __and__(self, other: "Operand") -> "Register":
        return self.code.binary("and", self, other)

    def __or__(self, other: "Operand") -> "Register":
        return self.code.binary("or", self, other)

    def __xor__(self, other: "Operand") -> "Register":
        return self.code.binary("xor", self, other)

    def __lshift__(self, other: "Operand") -> "Register":
        return self.code.binary("shl", self, other)

    def __rshift__(self, other: "Operand") -> "Register":
        return self.code.binary("ashr", self, other)

    def __lt__(self, other: "Operand") -> "Register":
        return self.code.compare("lt", self, other)

    def __le__(self, other: "Operand") -> "Register":
        return self.code.compare("le", self, other)

    def __gt__(self, other: "Operand") -> "Register":
        return self.code.compare("lt", other, self)

    def __ge__(self, other: "Operand") -> "Register":
        return self.code.compare("le", other, self)

    def __neg__(self) -> "Register":
        return self.code.compute(f"fneg {self}", self.kind, self.lanes)

    __radd__ = __add__
    __rmul__ = __mul__

    def equals(self, other: "Operand") -> "Register":
        return self.code.compare("eq", self, other)

    def choose(self, yes: "Operand", no: "Operand") -> "Register":
        """`yes` where this truth value holds, and `no` elsewhere."""
        first, second = self.code.alike(yes, no, lanes=self.lanes)
        return self.code.compute(f"select {self}, {first}, {second}", first.kind, first.lanes)

    def cast(self, how: str, kind: Kind) -> "Register":
        return self.code.compute(
            f"{how} {self} to {_type_name(kind, self.lanes)}", kind, self.lanes
        )

    def lane(self, place: int) -> "Register":
        if self.lanes == 1:
            return self
        return self.code.compute(f"extractelement {self}, i32 {place}", self.kind)

    def at(self, offset: "Operand") -> "Register":
        """The pointer, moved on by some 8-byte cells."""
        index = f"{offset.type} {offset.name}" if isinstance(offset, Register) else f"i64 {offset}"
        if index == "i64 0":
            return self
        return self.code.compute(f"getelementptr double, ptr {self.name}, {index}", "ptr")

    def _loading(self, kind: Kind, lanes: int) -> str:
        return f"load {_type_name(kind, lanes)}, ptr {self.name}, align 8"

    def load(self, lanes: int = 1) -> "Register":
        """The numbers in memory at this pointer."""
        return self.code.emit(self._loading("double", lanes), "double", lanes)

    def read(self, kind: Kind, lanes: int = 1) -> "Register":
        """The words at this pointer into a job or its tables, which never change."""
        return self.code.compute(self._loading(kind, lanes), kind, lanes)

    def store(self, value: "Register") -> None:
        self.code.lines.append(f"store {value}, ptr {self.name}, align 8")
        self.code.held.clear()


Operand = Register | float
Carried = list[Register]
"""The values that pass from one round of a loop to the next."""


class Assembly:
    """The body of one function `double kernel(ptr %memory, ptr %job, i64 %k)`."""

    def __init__(self) -> None:
        self.lines: list[str] = ["start:"]
        self.declarations: dict[str, None] = {}
        self.block = "start"
        self.count = 0
        self.held: dict[int, Register] = {}  # the cells whose values this block has in registers
        self._computed: dict[str, Register] = {}  # this block's results, by their instructions
        self.memory = Register(self, "%memory", "ptr")
        self.job = Register(self, "%job", "ptr")
        self.argument = Register(self, "%k", "i64")

    def _new_name(self) -> str:
        self.count += 1
        return f"t{self.count}"

    def emit(self, instruction: str, kind: Kind, lanes: int = 1) -> Register:
        """Add an instruction, and return its result."""
        self.count += 1
        name = f"%t{self.count}"
        self.lines.append(f"{name} = {instruction}")
        return Register(self, name, kind, lanes)

    def compute(self, instruction: str, kind: Kind, lanes: int = 1) -> Register:
        """The result of an instruction that depends on its operands alone."""
        result = self._computed.get(instruction)
        if result is None:
            result = self.emit(instruction, kind, lanes)
            self._computed[instruction] = result
        return result

    def constant(self, value: float, kind: Kind = "double", lanes: int = 1) -> Register:
        written = f"0x{struct.pack('>d', value).hex()}" if kind == "double" else str(int(value))
        return Register(self, written if lanes == 1 else f"splat ({kind} {written})", kind, lanes)

    def lane_numbers(self, lanes: int) -> Register:
        """The vector 0, 1, 2 and so on."""
        return Register(self, f"<{', '.join(f'i64 {k}' for k in range(lanes))}>", "i64", lanes)

    def broadcast(self, value: Register, lanes: int) -> Register:
        if value.lanes == lanes:
            return value
        if not value.name.startswith("%"):
            return Register(self, f"splat ({value})", value.kind, lanes)
        wide = _type_name(value.kind, lanes)
        first = self.compute(f"insertelement {wide} poison, {value}, i32 0", value.kind, lanes)
        return self.compute(
            f"shufflevector {first}, {wide} poison, <{lanes} x i32> zeroinitializer",
            value.kind,
            lanes,
        )

    def vector(self, parts: Sequence[Register]) -> Register:
        """A vector of these numbers."""
        if len(parts) == 1:
            return parts[0]
        result = Register(self, "poison", parts[0].kind, len(parts))
        for place, part in enumerate(parts):
            result = self.emit(
                f"insertelement {result}, {part}, i32 {place}", part.kind, len(parts)
            )
        return result

    def alike(self, *operands: Operand, lanes: int = 1) -> list[Register]:
        """The operands as registers of one kind and width."""
        kind: Kind = "double"
        for operand in reversed(operands):
            if isinstance(operand, Register):
                kind = operand.kind
                lanes = max(lanes, operand.lanes)
        return [
            self.broadcast(x, lanes) if isinstance(x, Register) else self.constant(x, kind, lanes)
            for x in operands
        ]

    def pair(self, first: Operand, second: Operand) -> Sequence[Register]:
        """As `alike`, and quicker for the usual operands."""
        if isinstance(first, Register):
            if not isinstance(second, Register):
                return first, self.constant(second, first.kind, first.lanes)
            if first.lanes == second.lanes:
                return first, second
        return self.alike(first, second)

    def binary(self, op: str, first: Operand, second: Operand) -> Register:
        a, b = self.pair(first, second)
        if op == "mul" and b.name in ("0", "1"):  # an index, since doubles are in hexadecimal
            return a if b.name == "1" else b
        return self.compute(
            f"{FLOAT_OPS[op] if a.kind == 'double' else op} {a.type} {a.name}, {b.name}",
            a.kind,
            a.lanes,
        )

    def compare(self, op: str, first: Operand, second: Operand) -> Register:
        a, b = self.pair(first, second)
        test = f"fcmp {COMPARISONS[op][0]}" if a.kind == "double" else f"icmp {COMPARISONS[op][1]}"
        return self.compute(f"{test} {a}, {b.name}", "i1", a.lanes)

    def call(
        self,
        name: str,
        args: Sequence[Register | str],
        kind: Kind = "double",
        lanes: int = 1,
    ) -> Register:
        """The result of a function that depends on its arguments alone."""
        result = _type_name(kind, lanes)
        types = ", ".join(arg.type if isinstance(arg, Register) else arg.split()[0] for arg in args)
        self.declarations[f"declare {result} @{name}({types})"] = None
        return self.compute(f"call {result} @{name}({', '.join(map(str, args))})", kind, lanes)

    def invoke(self, function: Register, job: Register, k: Register) -> None:
        """Call a native function, which may change any cell."""
        self.emit(f"call double {function.name}({self.memory}, {job}, {k})", "double")
        self.held.clear()

    def intrinsic(self, name: str, *operands: Operand) -> Register:
        args = self.alike(*operands)
        lanes = args[0].lanes
        suffix = f"v{lanes}f64" if lanes > 1 else "f64"
        return self.call(f"llvm.{name}.{suffix}", args, "double", lanes)

    def reduce_lanes(
        self, value: Register, combine: Callable[[Register, Register], Register]
    ) -> Register:
        """Reduce a vector's lanes, by halves."""
        while value.lanes > 2:
            half = value.lanes // 2
            value = combine(self._slice(value, 0, half), self._slice(value, half, half))
        return combine(value.lane(0), value.lane(1)) if value.lanes == 2 else value

    def _slice(self, vector: Register, start: int, lanes: int) -> Register:
        places = ", ".join(f"i32 {start + k}" for k in range(lanes))
        instruction = f"shufflevector {vector}, {vector.type} poison, <{lanes} x i32> <{places}>"
        return self.emit(instruction, vector.kind, lanes)

    def _begin_block(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.block = name
        self.held.clear()
        self._computed.clear()

    def _merged(
        self, first: Carried, first_block: str, second: Carried, second_block: str
    ) -> Carried:
        """At the start of a block, the values from whichever of two blocks led here."""
        return [
            self.emit(
                f"phi {a.type} [{a.name}, %{first_block}], [{b.name}, %{second_block}]",
                a.kind,
                a.lanes,
            )
            for a, b in zip(first, second, strict=True)
        ]

    def when(
        self, test: Register, body: Callable[[], Carried], otherwise: Sequence[Register] = ()
    ) -> Carried:
        """Run the body if the test holds. Return its results, or else those of `otherwise`."""
        name = self._new_name()
        entry = self.block
        self.lines.append(f"br {test}, label %{name}.then, label %{name}.done")
        self._begin_block(f"{name}.then")
        results = body()
        self.lines.append(f"br label %{name}.done")
        last = self.block
        self._begin_block(f"{name}.done")
        return self._merged(list(otherwise), entry, results, last)

    def loop(
        self,
        start: Operand,
        stop: Operand,
        body: Callable[[Register, Carried], Carried],
        carried: Sequence[Register] = (),
        step: int = 1,
        may_be_empty: bool = True,
    ) -> Carried:
        """Run the body for start, start + step, ... below stop. It maps the carried values."""
        first, last = (
            x if isinstance(x, Register) else self.constant(x, "i64") for x in (start, stop)
        )
        name = self._new_name()
        entry = self.block
        if may_be_empty:
            self.lines.append(f"br {first < last}, label %{name}.body, label %{name}.done")
        else:
            self.lines.append(f"br label %{name}.body")
        self._begin_block(f"{name}.body")
        slot = len(self.lines)
        counter, *inside = phis = [
            Register(self, f"%{self._new_name()}", x.kind, x.lanes) for x in (first, *carried)
        ]
        results = body(counter, inside)
        following = counter + step
        self.lines.append(f"br {following < last}, label %{name}.body, label %{name}.done")
        latch = self.block
        self.lines[slot:slot] = [
            f"{phi.name} = phi {phi.type} [{before.name}, %{entry}], [{after.name}, %{latch}]"
            for phi, before, after in zip(
                phis, (first, *carried), (following, *results), strict=True
            )
        ]
        self._begin_block(f"{name}.done")
        return self._merged(list(carried), entry, results, latch) if may_be_empty else results

    def module(self, name: str, result: Register, lanes: int, optimised: bool) -> str:
        """The whole text, as a function of this name that returns `result`.

        Unless it is `optimised`, LLVM only selects instructions and allocates registers. That
        takes two thirds of the time, and long loops then run a few percent slower.
        """
        header = (
            f"define double @{name}(ptr noalias %memory, ptr noalias readonly %job, "
            f"i64 %k) nounwind #0 {{"
        )
        widths = f'"prefer-vector-width"="{64 * lanes}" "min-legal-vector-width"="{64 * lanes}"'
        effort = "" if optimised else "noinline optnone"
        return "\n".join(
            [
                *self.declarations,
                header,
                *self.lines,
                f"ret {result}",
                "}",
                f"attributes #0 = {{ {widths} {effort} }}",
            ]
        )
