"""flamegraph's reader, and its still pictures."""
import gzip
import os

import pytest

from harness import ROOT, fails, run
from harness.pictures import svg_boxes, svg_texts

CLEAN = b"app;main;parse 30\napp;main;write;vfs_write_[k] 60\napp;main 10\n"


def draw(data, *args):
    return run("flamegraph", *args, input=data, binary=True)


def boxes(data, *args):
    return svg_boxes(draw(data, *args).stdout)


def test_boxes_are_as_wide_as_their_share_and_sit_on_their_callers():
    result = draw(CLEAN)
    found = svg_boxes(result.stdout)
    assert result.stderr == b""
    assert list(found) == [
        "all (100 samples, 100.00%)", "app (100 samples, 100.00%)", "main (100 samples, 100.00%)",
        "parse (30 samples, 30.00%)", "write (60 samples, 60.00%)",
        "vfs_write (60 samples, 60.00%)"]
    _, _, main, parse, write, kernel = ({key: float(box[key]) for key in ("x", "y", "width")}
                                        for box in found.values())
    assert parse["width"] == pytest.approx(0.3 * main["width"], abs=1)
    assert write["x"] == kernel["x"] == pytest.approx(main["x"] + 0.3 * main["width"], abs=1)
    assert kernel["y"] < write["y"] == parse["y"] < main["y"]


def test_inverted_and_reversed():
    rows = [float(box["y"]) for box in boxes(CLEAN, "--inverted").values()]
    assert rows[0] < rows[1] < rows[2]
    assert list(boxes(b"a;x 1\nb;x 3\n", "--reverse"))[1:] == [
        "x (4 samples, 100.00%)", "a (1 samples, 25.00%)", "b (3 samples, 75.00%)"]


@pytest.mark.parametrize("data", [
    CLEAN.replace(b"\n", b"\r\n"),
    CLEAN.replace(b"\n", b"\r"),
    b"\xef\xbb\xbf" + CLEAN,
    b"\n \n" + CLEAN.replace(b"\n", b"\n\n"),
    CLEAN.rstrip(),
    CLEAN.replace(b" ", b"\t").replace(b"\n", b"  \n"),
    CLEAN.replace(b"parse 30", b"parse 29.5\napp;main;parse .5").replace(b"60", b"6e1"),
    b"".join(reversed(CLEAN.splitlines(keepends=True))),
    CLEAN.replace(b"app", b";app"),
], ids=["crlf", "cr", "bom", "blank", "no newline", "tabs", "fractions", "order", "no thread"])
def test_untidy_files_give_the_clean_result_in_silence(data):
    result = draw(data)
    assert (result.stdout, result.stderr) == (draw(CLEAN).stdout, b"")


@pytest.mark.parametrize("data, line", [
    (b"Sampling at 49 Hertz of all threads... Hit Ctrl-C to end.\n" + CLEAN, 1),
    (b"Profile of process 4242\n" + CLEAN, 1),
    (CLEAN + b"# samples 100\n", 4),
    (CLEAN + b"Total 100\n", 4),
    (CLEAN + b"]: 30\n", 4),
    (CLEAN + b"Samples: 100\n", 4),
    (CLEAN + b"Lost on the way to the disk 7\n", 4),
    (CLEAN + b"app;main;wri", 4),
    (CLEAN + b"app;main -5\n", 4),
    (CLEAN + b"app;main nan\n", 4),
    (CLEAN + b"app;main 1,5\n", 4),
])
def test_other_lines_are_skipped_with_a_warning(data, line):
    result = draw(data)
    assert result.stdout == draw(CLEAN).stdout
    assert result.stderr.startswith(f"flamegraph: standard input:{line}: ".encode())
    assert result.stderr.endswith(b"skipped 1 line in all\n")


def test_a_name_may_end_in_a_number():
    assert "worker 1 (5 samples, 50.00%)" in boxes(b"worker 1 5\nother 5\n")
    assert b"line 2 has a number before its count" in draw(b"a;b 5\na;c 2 500\n").stderr


def test_files_add_up(tmp_path):
    (tmp_path / "one").write_bytes(CLEAN)
    assert "parse (60 samples, 30.00%)" in boxes(CLEAN, tmp_path / "one", "-")


@pytest.mark.parametrize("args, expected", [
    (["--off-cpu"], "1.5 ms"), (["--unit", "ms"], "1.5 s"), (["--unit", "bytes"], "1,500 bytes")])
def test_units(args, expected):
    assert f"a ({expected}, 100.00%)" in boxes(b"a 1500\n", *args)


def test_kinds_and_sides_have_their_own_colours():
    kinds = b"f 1\nf_[k] 2\nf_[j] 3\n"
    fills = [box["fill"] for args in ([], ["--off-cpu"])
             for box in list(boxes(kinds, *args).values())[1:]]
    assert len(set(fills)) == 6
    key = svg_texts(draw(b"t;A::b;run (a.py:1);-;k;--;k;-;u 1\n").stdout)
    assert key[2:8] == ["native", "C++ or Rust", "kernel", "interpreted", "waker: native",
                        "waker: kernel"]


def test_diff(tmp_path):
    (tmp_path / "old").write_text("grew 10\nshrank 40\nsame 30\ngone 20\n")
    after = b"grew 20\nshrank 10\nsame 30\nnew 140\n"
    picture = draw(after, "--diff", tmp_path / "old", "-").stdout
    warmth = {title: int(box["fill"][1:3], 16) - int(box["fill"][5:7], 16)
              for title, box in svg_boxes(picture).items()}
    assert (warmth["new (140 samples, 70.00%; new)"]
            > warmth["grew (20 samples, 10.00%; +100.0% from 10 samples)"]
            > warmth["same (30 samples, 15.00%; +0.0% from 30 samples)"] == 0
            > warmth["shrank (10 samples, 5.00%; -75.0% from 40 samples)"])
    assert "in stacks that are gone: 20.00% of before" in svg_texts(picture)
    assert "grew (20 samples, 10.00%; +0.0% from 20 samples)" in boxes(
        after, "--diff", "--normalize", tmp_path / "old", "-")


@pytest.mark.parametrize("name, drawn", [
    ("com.example.shop.checkout.CartService.addItem", "….CartService.addItem"),
    ("com.example.shop.checkout.CartService.<init>", "…t.CartService.<init>"),
    ("com.example.shop.Cart.addItem (Cart.java:12)", "…e.shop.Cart.addItem…"),
    ("std::vector<a::Key, b::Pool<c::Key> >::push_back(a::Key const&)", "…::Key> >::push_back…"),
    ("(anonymous namespace)::Writer::operator<<(a::Key)", "…:Writer::operator<<…"),
    ("example.com/shop/cart.(*Service).AddItem", "…t.(*Service).AddItem"),
    ("shop::Cart::add(shop::Item const&, int)", "shop::Cart::add(shop…"),
    ("shop::Cart::add_every_item_of_the_order()", "add_every_item_of_th…"),
    ("tcp_write_xmit_and_more.constprop.0", "tcp_write_xmit_and_m…"),
    ("add_item_to_the_cart (shop/cart.py)", "add_item_to_the_cart…"),
    ("商店商店商店商店商店商店::買う", "…店商店商店商店::買う"),
])
def test_a_long_name_keeps_its_method(name, drawn):
    assert drawn in svg_texts(draw(f"app;{name} 1\n".encode(), "--width", 170).stdout)


def test_hostile_names_stay_text():
    found = boxes(b"</script><img onerror=x>;]]>&\";\xff\x1b[2J\xef\xbf\xbf 1\n", "--title", "<a>")
    assert [title.removesuffix(" (1 samples, 100.00%)") for title in found] == [
        "all", "</script><img onerror=x>", ']]>&"', "??[2J?"]


@pytest.mark.parametrize("name, box", [("cpu", "hash (30 samples, 30.00%)"),
                                       ("chain", "feeder (5.12 ms, 94.46%)"),
                                       ("services", "checkout.service (3 samples, 100.00%)")])
def test_stored_files_still_open(name, box):
    result = run("flamegraph", ROOT / f"tests/samples/stacks/{name}.folded")
    assert box in svg_boxes(result.stdout) and result.stderr == ""


@pytest.mark.parametrize("data, expected", [
    (b"", ":1: empty"),
    (b"\n    main\n        17\n", ":2: a number below lines that are not surely frames"),
    (CLEAN.decode().encode("utf-16"), ":1: compressed or UTF-16"),
    (gzip.compress(CLEAN, mtime=0)[:-9], " is damaged or cut short"),
    (CLEAN + b"x" * (4 << 20) + b" 1\n", ":4: the line is over 4194304 bytes"),
    (CLEAN + b"f;" * 8193 + b" 1\n", ":4: the stack has over 8192 frames"),
    (CLEAN + b"f 1e999\n", ":4: the count is over"),
], ids=["empty", "text", "utf-16", "gzip", "long", "deep", "huge"])
def test_unusable_input_is_an_error_that_keeps_the_old_picture(tmp_path, data, expected):
    (tmp_path / "in").write_bytes(data)
    (tmp_path / "out.svg").write_text("old")
    assert f"{tmp_path}/in{expected}" in fails("flamegraph", tmp_path / "in", "-o",
                                               tmp_path / "out.svg")
    assert (tmp_path / "out.svg").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["in", "out.svg"]


def test_mistakes(tmp_path):
    assert "No such file" in fails("flamegraph", tmp_path / "absent")
    assert "Is a directory" in fails("flamegraph", tmp_path)
    assert "two files" in fails("flamegraph", "--diff", "a", status=2)
    assert "needs --diff" in fails("flamegraph", "-n", input="a 1\n", status=2)
    assert "does not apply" in fails("flamegraph", "-o", tmp_path / "x.pb.gz", status=2)
    assert "No space" in fails("flamegraph", "-o", "/dev/full", input="a 1\n")
