"""Readers of the still pictures and of pprof files."""
import re
from collections import Counter
from xml.etree import ElementTree

from .machine import BUILD, need
from .process import sh

SVG = "{http://www.w3.org/2000/svg}"


def svg_texts(source):
    return [text.text for text in ElementTree.fromstring(source).iter(SVG + "text")]


def svg_boxes(source):
    """The attributes of each box or column, by its hover text."""
    return {group.find(SVG + "title").text: group.find(SVG + "rect").attrib
            for group in ElementTree.fromstring(source).iter(SVG + "g")
            if group.find(SVG + "title") is not None}


def pprof(path, *args):
    return sh("env", f"GOCACHE={BUILD}/go-cache", f"PPROF_TMPDIR={BUILD}", need("go"), "tool",
              "pprof", "-symbolize=none", *args, path).stdout


def pprof_top(path, *args):
    """Returns the total, and each function's own and total weight, as pprof has them."""
    report = pprof(path, "-top", "-nodefraction=0", "-nodecount=0", *args)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*?)(?: \(\S*inline\))?$",
                      report, re.M)
    total = int(re.search(r" of (\d+)\w* total", report)[1])
    return total, {name: (int(own), int(cumulative)) for own, cumulative, name in rows}


def folded_top(stacks):
    """The same, from folded stacks. A thread's name counts only where it stands alone."""
    own, cumulative = Counter(), Counter()
    for frames, weight in stacks:
        own[frames[-1]] += weight
        for name in set(frames[1:] or frames):
            cumulative[name] += weight
    return sum(own.values()), {name: (own[name], cumulative[name]) for name in cumulative}
