"""PHP frames in the stacks of a stock interpreter."""
import json
import re
import shutil
import urllib.request
from collections import Counter
from pathlib import Path

import pytest

from harness import (IN_GUEST, ROOT, json_lines, need, parse_folded, sh, spawn, start, stretched,
                     weight)
from harness.paths import DELAY_MS, Client, Explaining, share
from harness.pictures import pprof, pprof_top, svg_boxes
from harness.procfs import let_run, let_switch, wait_until_asleep
from harness.runtimes import installed, release_of
from harness.services import Nginx, PhpFpm

TOUR = ROOT / "tests/workloads/php_tour.php"
PAGE = ROOT / "tests/workloads/php_page.php"
HERTZ = 19 if IN_GUEST else 499
CHAINS = {
    "method": ("{main}", "in_method", "Größe::measure"),
    "callback": ("{main}", "in_callback", "mapped"),
    "generator": ("{main}", "in_generator", "outer_generator", "middle_generator",
                  "inner_generator"),
}


@pytest.fixture(params=installed("php", "bin/php", "/usr/bin/php"), ids=release_of)
def php(request):
    return need(request.param)


def evaluate(php, expression):
    return sh(php, "-n", "-r", f"echo {expression};").stdout


def need_extension(php, name):
    if not Path(evaluate(php, "ini_get('extension_dir')").rstrip("\0"), f"{name}.so").exists():
        pytest.skip(f"that PHP has no {name}")


def jit_options(php, mode):
    if not mode:
        return []
    version = int(evaluate(php, "PHP_VERSION_ID"))
    if version < 80000:
        pytest.skip("that release has no JIT")
    settings = ["opcache.enable_cli=1", "opcache.file_update_protection=0", f"opcache.jit={mode}",
                "opcache.jit_buffer_size=8M"]
    if version < 80500:
        need_extension(php, "opcache")
        settings.append("zend_extension=opcache")
    return [f"-d{setting}" for setting in settings]


def tour(php, *arguments, jit=None):
    process = spawn(php, "-n", *jit_options(php, jit), TOUR, *arguments)
    assert process.readline() == ("ready with a JIT" if jit else "ready")
    return process


def functions(stack, file=TOUR.name):
    found = [re.fullmatch(rf"(?:Tour\\)?(\S+) \({file}\)", frame) for frame in stack.frames]
    return tuple(match[1] for match in found if match)


def finish(tool):
    result = tool.stop()
    assert result.stderr == ""
    return parse_folded(result.stdout)


def sample(process, seconds, *options):
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid, *options)
    let_run(stretched(seconds), process.pid)
    return finish(tool)


def assert_known_chains(stacks, leaf):
    by_chain = {name: [stack for stack in stacks
                       if stack.frames[1] == "_start" and functions(stack) == (*chain, leaf)]
                for name, chain in CHAINS.items()}
    assert all(by_chain.values()), stacks
    strays = [stack for stack in stacks if not any(stack in each for each in by_chain.values())]
    assert weight(strays) <= 0.03 * weight(stacks), "\n".join(map(str, strays))
    assert weight(stacks, "execute_ex") <= 0.03 * weight(stacks), stacks
    for stack in by_chain["callback"]:
        order = [next(i for i, frame in enumerate(stack.frames) if name in frame)
                 for name in ("in_callback ", "array_map", "zend_call_function", "mapped ")]
        assert order == sorted(order), stack


@pytest.mark.slow
@pytest.mark.parametrize("jit", [None, "tracing", "function"])
def test_running_code_has_its_known_chains(php, jit):
    assert_known_chains(sample(tour(php, "spin", jit=jit), 0.5), "spin")


@pytest.mark.parametrize("jit", [None, pytest.param("function", marks=pytest.mark.slow)])
def test_waits_have_their_known_chains(php, jit):
    process = tour(php, "nap", jit=jit)
    tool = start("offcputime", "-U", "-f", "--state", "1", "-p", process.pid)
    let_switch(100, process.pid)
    stacks = finish(tool)

    assert_known_chains(stacks, "nap")
    assert weight(stacks, "usleep") >= 0.97 * weight(stacks)


@pytest.mark.slow
@pytest.mark.parametrize("chain", [*CHAINS, "fiber"])
def test_a_wait_from_before_the_trace_has_the_lines_of_phps_own_trace(php, chain):
    if chain == "fiber" and not evaluate(php, "class_exists('Fiber')"):
        pytest.skip("that release has no fibers")
    process = tour(php, "block", chain)
    calls = json.loads(process.readline())
    wait_until_asleep(process.pid)
    (line,) = [line for line in json_lines(
        start("offcputime", "-Uj", "--lines", "-p", process.pid).stop().stdout) if "stack" in line]

    # Each entry names the function that was called, and the caller's line.
    callers = ["::".join(filter(None, (call.get("class"), call["function"]))) for call in calls[1:]]
    expected = [(name, call.get("line")) for name, call in zip([*callers, "{main}"], calls)]
    if chain == "fiber":
        expected = expected[:1]
    frames = [frame for frame in line["stack"][::-1] if frame["kind"] == "interpreted"]
    assert [(frame["name"], frame.get("line")) for frame in frames[2:]] == expected
    assert [frame["name"] for frame in frames[:2]] == ["fgets", "Tour\\block"]
    assert line["stack"][0]["name"] != "[truncated]"
    assert {frame["file"] for frame in frames if "line" in frame} == {TOUR.name}


@pytest.mark.slow
def test_the_running_line_is_known_unless_the_code_is_compiled(php):
    hot = next(number for number, line in enumerate(TOUR.read_text().splitlines(), 1)
               if "the hot line" in line)
    stacks = sample(tour(php, "spin", "method"), 0.3, "--lines")
    assert weight(stacks, f"Tour\\spin ({TOUR.name}:{hot})") > 0.5 * weight(stacks), stacks
    assert weight(stacks, f"Tour\\spin ({TOUR.name}:{hot - 1})") > 0, stacks

    stacks = sample(tour(php, "spin", "method", jit="function"), 0.3, "--lines")
    assert weight(stacks, f"Tour\\spin ({TOUR.name})") > 0.9 * weight(stacks), stacks


@pytest.mark.host_only
def test_lines_reach_pictures_and_pprof_and_keep_namesakes_apart(tmp_path):
    (tmp_path / "outer.php").write_text('<?php\nrequire "inner.php";')
    (tmp_path / "inner.php").write_text('<?php\necho "ready\\n";\nwhile (true) $count = 1;')
    process = spawn(need("/usr/bin/php"), "-n", tmp_path / "outer.php")
    process.readline()
    svg, profile = tmp_path / "out.svg", tmp_path / "out.pb.gz"
    tools = [start("profile", "-F", HERTZ, "-U", "--lines", "-p", process.pid, *options)
             for options in (["--top"], ["-o", svg, "-o", profile])]
    let_run(0.2, process.pid)
    table, _ = [tool.stop().stdout for tool in tools]

    total, weights = pprof_top(profile, "-sample_index=samples")
    assert weights["{main} (outer.php)"] == (0, total)
    assert weights["{main} (inner.php)"][1] == total
    assert re.search(r" outer\.php:2\b", pprof(profile, "-raw"))
    assert "{main} (inner.php)\n" in table and "{main} (outer.php)\n" in table
    for frame in "{main} (outer.php:2)", "{main} (inner.php:3)":
        assert any(frame in title for title in svg_boxes(svg.read_text()))


@pytest.mark.slow
def test_an_anonymous_class_is_not_named_after_its_path(tmp_path):
    script = tmp_path / ("folder" * 20) / "job.php"
    script.parent.mkdir()
    script.write_text('<?php (new class { function run() { echo "\\n"; fgets(STDIN); } })->run();')
    process = spawn(need("/usr/bin/php"), "-n", script)
    process.readline()
    wait_until_asleep(process.pid)

    assert weight(finish(start("offcputime", "-fU", "-p", process.pid)),
                  "...@anonymous::run (job.php)")


@pytest.mark.slow
def test_a_compiled_regular_expression_keeps_its_callers(php):
    stacks = sample(tour(php, "match", "method"), 0.3)
    named = [stack for stack in stacks if functions(stack) == (*CHAINS["method"], "match_")]
    assert weight(named) >= 0.9 * weight(stacks), stacks


@pytest.mark.slow
@pytest.mark.any_kernel
def test_an_unknown_release_gives_native_stacks_and_one_line(tmp_path):
    """The interpreter also goes by a name that does not give it away."""
    copy = Path(shutil.copy(need("/usr/bin/php"), tmp_path / "service"))
    release = evaluate(copy, "PHP_VERSION")
    copy.write_bytes(copy.read_bytes().replace(b"By: PHP/" + release[:1].encode(), b"By: PHP/9"))
    process = tour(copy, "spin")
    tool = start("profile", "-F", HERTZ, "-U", "-f", "-p", process.pid)
    let_run(stretched(0.1), process.pid)
    result = tool.stop()
    stacks = parse_folded(result.stdout)

    assert result.stderr == (f"profile: stacks have no PHP frames, because {copy} is release "
                             f"9{release[1:]}, and only 7.4 to 8.5 are known\n")
    assert not any(map(functions, stacks)) and weight(stacks, "execute_ex") > 0


def shares(stacks):
    """Of each function, with all that it calls."""
    totals = Counter()
    for names, count in stacks:
        totals.update(dict.fromkeys(names, count))
    return {name: total / totals["serve"] for name, total in totals.items()}


@pytest.mark.host_only
@pytest.mark.parametrize("jit", [None, "tracing"])
def test_fpm_behind_nginx_agrees_with_excimer(jit):
    need_extension(need("/usr/bin/php"), "excimer")
    fpm = PhpFpm("-dextension=excimer", *jit_options("/usr/bin/php", jit))
    shutil.copy(PAGE, fpm.page)
    nginx = Nginx(fpm)
    tool = start("profile", "-F", 999, "-U", "-f", "--children", "-p", fpm.process.pid)
    url, answers = f"http://127.0.0.1:{nginx.port}/php?rounds=8", []
    # With this many samples, chance moves a share by about 0.02.
    while weight(answers) < 2500:
        answers += parse_folded(urllib.request.urlopen(url).read().decode())
    everything = finish(tool)
    stacks = [stack for stack in everything if "serve" in functions(stack, fpm.page.name)]

    ours = shares((functions(stack, fpm.page.name), stack.weight) for stack in stacks)
    theirs = shares((stack.frames, stack.weight) for stack in answers)
    assert weight(stacks, "[truncated]") <= 0.03 * weight(stacks)
    assert weight(stacks) >= 0.9 * weight(everything)
    for name in ("checksum", "Catalogue::rank", "render", "Catalogue::load"):
        assert ours[name] == pytest.approx(theirs[name], abs=0.08), (ours, theirs)


@pytest.mark.slow
def test_whyslow_names_the_slow_function_behind_nginx(tmp_path):
    fpm = PhpFpm()
    fpm.page.write_text(f"""<?php
        class Stock {{ static function reserve() {{ usleep({DELAY_MS * 1000}); }} }}
        Stock::reserve();""")
    nginx = Nginx(fpm)
    tracing = Explaining(tmp_path, "--port", nginx.port, "--children", "-p",
                         f"{nginx.process.pid},{fpm.process.pid}")
    Client(nginx.port).get("php")
    wait_until_asleep(nginx.process.pid)
    (span,) = tracing.stop()

    assert share(span, "Stock::reserve (page.php)", "usleep") > 0.8, tracing.text
