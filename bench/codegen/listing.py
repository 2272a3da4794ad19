"""Reading one shader's machine code and statistics, as RADV prints them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

_MULTIPLY_ADD = re.compile(r"v_(dual_|pk_)?(fma|fmac|mac|mad)_(f32|f16)|v_wmma")
_LOAD = re.compile(r"(buffer|global)_load")


def vector_operations(instruction: str) -> int:
    """How many of the vector unit's operations it issues. RDNA 3 can pair two in one instruction."""
    return len(re.findall(r"(?:^|:: )v_(?!nop)", instruction))


def multiply_adds(instruction: str) -> int:
    """How many of those are multiply-adds of floats."""
    return len(_MULTIPLY_ADD.findall(instruction))


def is_load(instruction: str) -> bool:
    return _LOAD.match(instruction) is not None


def is_wait(instruction: str) -> bool:
    """For a load from memory, that is. Workgroup memory has a counter of its own."""
    return instruction.startswith("s_waitcnt ") and "vmcnt" in instruction


@dataclass
class Listing:
    instructions: list[str]
    labels: dict[str, int]
    statistics: dict[str, int]

    @classmethod
    def parse(cls, text: str) -> "Listing":
        code, _, statistics = text.partition("*** SHADER STATS ***")
        listing = cls(
            [], {}, {name: int(n) for name, n in re.findall(r"^(.+): (\d+)$", statistics, re.MULTILINE)}
        )
        for line in code.splitlines():
            if label := re.fullmatch(r"(BB\d+):", line):
                listing.labels[label[1]] = len(listing.instructions)
            elif repeat := re.match(r"\t\(then repeated (\d+) times\)", line):
                listing.instructions += listing.instructions[-1:] * int(repeat[1])
            elif line.startswith("\t"):
                listing.instructions.append(line.partition(";")[0].strip())
        return listing

    @property
    def spills(self) -> int:
        """Registers, and bytes of arrays, that live in memory."""
        return sum(self.statistics[name] for name in ("Spilled SGPRs", "Spilled VGPRs", "Scratch size"))

    def count(self, weigh: Callable[[str], int], places: Iterable[int]) -> int:
        return sum(weigh(self.instructions[place]) for place in places)

    @cached_property
    def loops(self) -> list[range]:
        """From each label to the last branch back to it."""
        ends = {}
        for place, instruction in enumerate(self.instructions):
            branch = re.fullmatch(r"s_c?branch\w* (BB\d+)", instruction)
            if branch and self.labels[branch[1]] <= place:
                ends[self.labels[branch[1]]] = place + 1
        return [range(start, stop) for start, stop in ends.items()]

    @cached_property
    def summing_loops(self) -> list[range]:
        """The loops with multiply-adds in them, the innermost first."""
        return sorted((loop for loop in self.loops if self.count(multiply_adds, loop)), key=len)

    @property
    def round_trips(self) -> int:
        """How many times it issues loads and then waits, one time after another. A loop counts once."""
        trips, loading = 0, False
        for instruction in self.instructions:
            trips += loading and is_wait(instruction)
            loading = is_load(instruction) or (loading and not is_wait(instruction))
        return trips

    @property
    def waits_before_multiplying(self) -> bool:
        """Whether some load of the summing loop is waited for before most of a round's multiply-adds."""
        if not self.summing_loops:
            return False
        loop = self.summing_loops[-1]
        twice, half = [*loop, *loop], self.count(multiply_adds, loop) / 2
        for start, place in enumerate(loop):
            if is_load(self.instructions[place]):
                wait = next(n for n in range(start, len(twice)) if is_wait(self.instructions[twice[n]]))
                if self.count(multiply_adds, twice[start:wait]) < half:
                    return True
        return False
