"""Strict readers of the tools' machine formats."""
import json
from collections import namedtuple


class Stack(namedtuple("Stack", "frames weight")):
    """One folded line. frames[0] is the thread's name."""

    def has(self, *chain):
        """Whether these frames appear next to one another, in this order."""
        return any(self.frames[i:i + len(chain)] == chain for i in range(len(self.frames)))


def _lines(text):
    assert text == "" or text.endswith("\n"), f"the last line is cut short: {text[-200:]!r}"
    return text.split("\n")[:-1]


def parse_folded(text):
    stacks = []
    for line in _lines(text):
        frames, _, count = line.rpartition(" ")
        assert frames and count.isdigit(), f"not a folded line: {line!r}"
        stacks.append(Stack(tuple(frames.split(";")), int(count)))
    return stacks


def weight(stacks, *chain):
    """The total of the stacks that hold this chain of frames; of all, if none is given."""
    return sum(stack.weight for stack in stacks if stack.has(*chain))


def json_lines(text):
    return [json.loads(line) for line in _lines(text)]
