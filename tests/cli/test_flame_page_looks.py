"""The flame graph's page: long names, contrast, and a phone's width."""
import pytest

from harness.browser import DESKTOP, PHONE
from harness.flame_page import colors_along, drawn_texts, row

pytestmark = pytest.mark.host_only

JAVA = "org.example." + "deeply.nested." * 20 + "Cart😀Service.addItem"
CXX = f"std::map<{'std::pair<int, long>, ' * 20}int>::insert({'Key const&, ' * 20}int) const"
LONG = f"app;{JAVA}_[j] 60\napp;{CXX} 40\n"
INK = [0x14, 0x17, 0x1c]


def whole_parts(shown, selector):
    """The texts that are neither clipped nor beyond the window."""
    return shown.script("""
        return [...document.querySelectorAll(arguments[0])].filter(part => {
            const text = document.createRange();
            text.selectNodeContents(part);
            const box = part.getBoundingClientRect();
            return text.getBoundingClientRect().width <= box.width + 0.5 && box.width > 0
                && box.left >= 0 && box.right <= innerWidth;
        }).map(part => part.textContent)""", selector)


def test_a_long_name_keeps_its_method_and_its_figures_and_can_be_copied(flame_page):
    with flame_page(LONG) as shown:
        shown.press("UP", "UP", "RIGHT")
        for size in PHONE, DESKTOP:
            shown.resize(*size)
            parts = whole_parts(shown, "#details span")
            assert "insert" in parts and "40 samples, 40.00% · C++ or Rust" in parts
            assert {"addItem", "insert"} <= set(whole_parts(shown, "#rows .name > span"))
            assert shown.overflow() == 0

        java, cxx = drawn_texts(shown)[2:4]
        assert java.startswith("…") and java.endswith("Service.addItem")
        assert cxx.startswith("…") and cxx.endswith("int>::insert…")

        shown.press("y", "/", "CONTROL+v")
        assert shown.script("return document.getElementById('search').value") == CXX


def luminance(color):
    red, green, blue = (value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4
                        for value in (channel / 255 for channel in color[:3]))
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05


@pytest.mark.parametrize("args", [[], ["--off-cpu"]], ids=["cpu", "off-cpu"])
def test_contrast_in_both_themes(flame_page, args):
    names = [name.replace("@", str(i)) for i in range(12)
             for name in ("f@", "A::f@", "f@_[k]", "f@_[j]", "f@ (a.py)", "[m@]")]
    with flame_page("".join(f"app;main;{name} 1\n" for name in names), *args) as shown:
        shown.press("UP", "UP", "ENTER", "/", "f3", "TAB")
        for scheme in "dark", "light":
            shown.prefer(scheme)
            assert shown.faint_texts() == []
            # Just below each row's top there are fills, and the clear gaps between boxes.
            fills = [color for depth in range(4)
                     for color in colors_along(shown, row(depth + 0.45, 4)) if color[3] > 0]
            solid = [color for color in fills if color[3] == 255]
            assert len(solid) > 0.95 * len(fills)
            assert min(map(luminance, solid)) / luminance(INK) >= 4.5


def test_a_comparison_fits_a_phone(flame_page, tmp_path):
    (tmp_path / "old").write_text(f"app;{JAVA}_[j] 123456\n")
    with flame_page(LONG, "--diff", tmp_path / "old", "-", "--title", "T" * 99) as shown:
        shown.resize(*PHONE)
        shown.press("UP", "UP", "c")
        assert shown.overflow() == 0
        assert shown.find("#graph").rect["width"] > 0.85 * PHONE[0]
        figures = whole_parts(shown, "#rows tr:first-child td")
        assert figures[:6] == ["123,456", "60", "-123,396"] * 2
