"""What memleak refuses before it needs any privilege."""
import pytest

from harness import fails


@pytest.mark.parametrize("arguments, cause", [
    ("-p 1 -z 9 -Z 8", "--min-size is above --max-size"),
    ("--resident", "for a process's memory"),
    ("-K -p 1 -O c", "for a process's memory"),
    ("--per-service", "belongs to no service"),
    ("-p 1 -c true", "exclude each other"),
    ("-o 99999999999", "a whole number from 0"),
    ("--sort age", "one of growth, size, count"),
])
def test_a_mistake_is_named(arguments, cause):
    assert cause in fails("memleak", *arguments.split(), status=2)
