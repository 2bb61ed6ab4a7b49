"""A thin writer of LLVM assembly, whose values are numbers or vectors of them."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["double", "i64", "i1", "ptr"]
FLOAT_OPS = {"add": "fadd contract", "sub": "fsub contract", "mul": "fmul contract", "div": "fdiv"}
# The predicates for doubles and for integers.
COMPARISONS = {"lt": ("olt", "slt"), "le": ("ole", "sle"), "eq": ("oeq", "eq"), "ne": ("une", "ne")}


def _type_name(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


@dataclass(frozen=True)
class Register:
    """A value in the code. Its Python operators emit instructions."""

    code: "Assembly"
    name: str
    kind: Kind
    lanes: int = 1

    @property
    def type(self) -> str:
        return _type_name(self.kind, self.lanes)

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
        return self.code.emit(f"fneg {self}", self.kind, self.lanes)

    __radd__ = __add__
    __rmul__ = __mul__

    def equals(self, other: "Operand") -> "Register":
        return self.code.compare("eq", self, other)

    def choose(self, yes: "Operand", no: "Operand") -> "Register":
        """`yes` where this truth value holds, and `no` elsewhere."""
        first, second = self.code.alike(yes, no, lanes=self.lanes)
        return self.code.emit(f"select {self}, {first}, {second}", first.kind, first.lanes)

    def cast(self, how: str, kind: Kind) -> "Register":
        return self.code.emit(f"{how} {self} to {_type_name(kind, self.lanes)}", kind, self.lanes)

    def lane(self, place: int) -> "Register":
        if self.lanes == 1:
            return self
        return self.code.emit(f"extractelement {self}, i32 {place}", self.kind)

    def at(self, offset: "Operand") -> "Register":
        """The pointer, moved on by some 8-byte cells."""
        index = offset if isinstance(offset, Register) else f"i64 {offset}"
        return self.code.emit(f"getelementptr double, {self}, {index}", "ptr")

    def load(self, kind: Kind = "double", lanes: int = 1) -> "Register":
        return self.code.emit(f"load {_type_name(kind, lanes)}, {self}, align 8", kind, lanes)

    def store(self, value: "Register") -> None:
        self.code.lines.append(f"store {value}, {self}, align 8")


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
        self.memory = Register(self, "%memory", "ptr")
        self.job = Register(self, "%job", "ptr")
        self.argument = Register(self, "%k", "i64")

    def _new_name(self) -> str:
        self.count += 1
        return f"t{self.count}"

    def emit(self, instruction: str, kind: Kind, lanes: int = 1) -> Register:
        """Add an instruction, and return its result."""
        result = Register(self, f"%{self._new_name()}", kind, lanes)
        self.lines.append(f"{result.name} = {instruction}")
        return result

    def constant(
        self, value: float | Sequence[float], kind: Kind = "double", lanes: int = 1
    ) -> Register:
        def written(number: float) -> str:
            return f"0x{struct.pack('>d', number).hex()}" if kind == "double" else str(int(number))

        if isinstance(value, Sequence):
            return Register(
                self, f"<{', '.join(f'{kind} {written(x)}' for x in value)}>", kind, len(value)
            )
        return Register(
            self, written(value) if lanes == 1 else f"splat ({kind} {written(value)})", kind, lanes
        )

    def broadcast(self, value: Register, lanes: int) -> Register:
        if value.lanes == lanes:
            return value
        if not value.name.startswith("%"):
            return Register(self, f"splat ({value})", value.kind, lanes)
        wide = _type_name(value.kind, lanes)
        first = self.emit(f"insertelement {wide} poison, {value}, i32 0", value.kind, lanes)
        return self.emit(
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
        registers = [each for each in operands if isinstance(each, Register)]
        kind: Kind = registers[0].kind if registers else "double"
        lanes = max([lanes, *(each.lanes for each in registers)])
        return [
            self.broadcast(x, lanes) if isinstance(x, Register) else self.constant(x, kind, lanes)
            for x in operands
        ]

    def binary(self, op: str, first: Operand, second: Operand) -> Register:
        a, b = self.alike(first, second)
        return self.emit(
            f"{FLOAT_OPS[op] if a.kind == 'double' else op} {a}, {b.name}", a.kind, a.lanes
        )

    def compare(self, op: str, first: Operand, second: Operand) -> Register:
        a, b = self.alike(first, second)
        test = f"fcmp {COMPARISONS[op][0]}" if a.kind == "double" else f"icmp {COMPARISONS[op][1]}"
        return self.emit(f"{test} {a}, {b.name}", "i1", a.lanes)

    def call(
        self,
        name: str,
        args: Sequence[Register | str],
        kind: Kind = "double",
        lanes: int = 1,
    ) -> Register:
        result = _type_name(kind, lanes)
        types = ", ".join(arg.type if isinstance(arg, Register) else arg.split()[0] for arg in args)
        self.declarations[f"declare {result} @{name}({types})"] = None
        return self.emit(f"call {result} @{name}({', '.join(map(str, args))})", kind, lanes)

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
        self.lines.append(
            f"br {first < last if may_be_empty else 'i1 true'}, label %{name}.body, "
            f"label %{name}.done"
        )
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
        return [
            self.emit(
                f"phi {after.type} [{before.name}, %{entry}], [{after.name}, %{latch}]",
                after.kind,
                after.lanes,
            )
            for before, after in zip(carried, results, strict=True)
        ]

    def module(self, name: str, result: Register, lanes: int) -> str:
        """The whole text, as a function of this name that returns `result`."""
        header = (
            f"define double @{name}(ptr noalias %memory, ptr noalias readonly %job, "
            f"i64 %k) nounwind #0 {{"
        )
        widths = f'"prefer-vector-width"="{64 * lanes}" "min-legal-vector-width"="{64 * lanes}"'
        return "\n".join(
            [
                *self.declarations,
                header,
                *self.lines,
                f"ret {result}",
                "}",
                f"attributes #0 = {{ {widths} }}",
            ]
        )
