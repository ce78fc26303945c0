"""pytest, trimmed so that it starts in a few seconds under emulation."""
import os
import signal
import sys

if sys.flags.no_site:
    sys.path.append("/usr/lib/python3/dist-packages")
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
import pytest  # noqa: E402

UNUSED_PLUGINS = "cacheprovider doctest junitxml nose pastebin stepwise unittest".split()

# A shell's background job ignores SIGINT, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Set after the import, which has the distribution's own bytecode. Guests read this cache.
sys.pycache_prefix = os.path.abspath(os.environ["TRACEWELL_PYCACHE"])
sys.dont_write_bytecode = False
sys.exit(pytest.main(["-c", "tests/pytest.ini", "-p", "pytest_timeout",
                      *(f"-pno:{name}" for name in UNUSED_PLUGINS), *sys.argv[1:]]))
