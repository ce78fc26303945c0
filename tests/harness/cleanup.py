"""Clean-up actions, run in reverse order when the current test, module or session ends."""
import contextlib

_scopes = []


@contextlib.contextmanager
def scope():
    with contextlib.ExitStack() as stack:
        _scopes.append(stack)
        stack.callback(_scopes.pop)
        yield


@contextlib.contextmanager
def outermost():
    """What is deferred within this lasts for the whole session."""
    _scopes.append(_scopes[0])
    try:
        yield
    finally:
        _scopes.pop()


def defer(action, *args, **kwargs):
    _scopes[-1].callback(action, *args, **kwargs)
