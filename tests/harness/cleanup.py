"""Clean-up actions, run in reverse order when the current test or module ends."""
import contextlib

_scopes = []


@contextlib.contextmanager
def scope():
    with contextlib.ExitStack() as stack:
        _scopes.append(stack)
        stack.callback(_scopes.pop)
        yield


def defer(action, *args, **kwargs):
    _scopes[-1].callback(action, *args, **kwargs)
