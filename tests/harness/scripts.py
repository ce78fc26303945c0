"""Questions about a script's frames, which read "FUNCTION (FILE)" or "FUNCTION (FILE:LINE)"."""
import re
import shutil
from pathlib import Path

from .machine import IN_GUEST
from .parse import parse_folded, weight
from .process import sh

# An emulated tool takes seconds over an interpreter's rules, while copies of stacks fill its ring.
NAPPING = ("env", "NAP_SECONDS=0.1") if IN_GUEST else ()


def script_frames(stack, file):
    """One file's (function, line) from the root on. A line that is not given is 0."""
    found = (re.fullmatch(rf"(.+) \({re.escape(file)}(?::(\d+))?\)", frame)
             for frame in stack.frames[1:])
    return tuple((match[1], int(match[2] or 0)) for match in found if match)


def script_functions(stack, file):
    return tuple(function for function, _ in script_frames(stack, file))


def stop_quietly(tool):
    result = tool.stop()
    assert result.stderr == ""
    return parse_folded(result.stdout)


def whole_stacks_by_chain(stacks, file, chains, leaves):
    """Requires 97% to be whole and in one of the chains with one of the leaves, and each chain."""
    found = {name: [stack for stack in stacks if "[truncated]" not in stack.frames
                    and script_functions(stack, file) in [chain + leaf for leaf in leaves]]
             for name, chain in chains.items()}
    assert all(found.values()), stacks
    strays = [stack for stack in stacks if not any(stack in each for each in found.values())]
    assert weight(strays) <= 0.03 * weight(stacks), "\n".join(map(str, strays))
    return found


def is_in_order(stack, *patterns):
    frames = iter(stack.frames)
    return all(any(re.match(pattern, frame) for frame in frames) for pattern in patterns)


def patched_copy(file, copy, symbol, data):
    """Copies a program or library, with other bytes in an exported variable."""
    shutil.copy(file, copy)
    address = int(re.search(rf"(\w+) \w {symbol}\b", sh("nm", "-D", copy).stdout)[1], 16)
    offset = next(int(offset, 16) + address - int(start, 16) for offset, start, size in
                  re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", sh("readelf", "-lW", copy).stdout)
                  if 0 <= address - int(start, 16) < int(size, 16))
    with open(copy, "r+b") as opened:
        opened.seek(offset)
        opened.write(data)
    return Path(copy)
