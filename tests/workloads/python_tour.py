"""Python threads with known call chains. It prints "ready" once all of them are in place."""
import asyncio
import ctypes
import faulthandler
import os
import queue
import signal
import sys
import threading
import time

arrived = threading.Semaphore(0)


def add(a, b):
    return a + b


def spin():
    arrived.release()
    while True:
        sorted((1, 2), key=lambda value: add(value, 1))


def block():
    arrived.release()
    queue.SimpleQueue().get()


class Größe:
    def 測る(self, work):
        work()


def in_method(work):
    Größe().測る(work)


def inner_generator(work):
    yield work()


def outer_generator(work):
    yield from inner_generator(work)


def in_generator(work):
    list(outer_generator(work))


async def inner_task(work):
    await asyncio.sleep(0)
    work()


async def outer_task(work):
    await inner_task(work)


def in_asyncio(work):
    asyncio.run(outer_task(work))


def compare(work):
    work()


def in_callback(work):
    callback = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: compare(work))
    ctypes.CDLL(None).bsearch(b"key", b"array", ctypes.c_size_t(1), ctypes.c_size_t(1), callback)


def recurse(depth, work):
    return recurse(depth - 1, work) if depth else work()


def start_threads(work, *entries):
    for entry in entries:
        threading.Thread(target=entry, args=(work,), daemon=True).start()
    for _ in entries:
        arrived.acquire()
    print("ready", flush=True)
    sys.stdin.read()


def churn():
    """Each function is freed before the next is made, mostly at the same address."""
    addresses = set()
    for number in range(100):
        scope = {"time": time}
        exec(f"def made_{number}(): time.sleep(0.005)", scope)
        addresses.add(id(scope[f"made_{number}"].__code__))
        scope[f"made_{number}"]()
        scope.clear()
    print(len(addresses), flush=True)


def pause(*_):
    print(sys._getframe(1).f_lineno, flush=True)
    time.sleep(0.05)


def wander():
    """Its lines lie far apart, are long, and do not run in order."""
    gap, sums = "\n" * 300, "x = " + " + ".join(["y"] * 200)
    source = f"""{gap}def far_apart(y):
        pause()
        {sums}; pause(){gap}
        pause({gap}pause())
        for _ in range(2):
            try:{gap}
                y = 1 / y - 1
            except ZeroDivisionError:
                pause()
        [y for y in ()], pause()
    """
    exec(compile(source, "far.py", "exec"), globals())
    globals()["far_apart"](1)
    print("done", flush=True)
    sys.stdin.read()


def nap():
    time.sleep(0.1)


def fork_and_nap():
    for _ in range(5):
        if not os.fork():
            nap()
            os._exit(0)
        os.wait()


def main(mode):
    faulthandler.register(signal.SIGUSR1)
    if mode in ("spin", "block"):
        start_threads(globals()[mode], in_method, in_generator, in_asyncio, in_callback)
    elif mode == "deep":
        start_threads(block, lambda work: recurse(900, work))
    else:
        print("ready", flush=True)
        sys.stdin.readline()
        globals()[mode]()
    os._exit(0)


main(sys.argv[1])
