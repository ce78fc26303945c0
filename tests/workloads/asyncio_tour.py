"""asyncio tasks that wait in known places, for known times. usage: asyncio_tour.py SCENE"""
import asyncio
import collections
import sys
import threading
import time
import types

waited_ns = collections.Counter()


async def meet_test(line):
    print(line, flush=True)
    await asyncio.to_thread(sys.stdin.readline)


async def sleeps():
    await asyncio.sleep(3600)  # the line of the sleep


async def calls_sleeps():
    await sleeps()


async def gathers():
    await asyncio.gather(calls_sleeps(), calls_sleeps())


async def joins():
    await asyncio.create_task(asyncio.Event().wait())


async def produces():
    yield await asyncio.Queue().get()


async def iterates():
    async for _ in produces():
        pass


@types.coroutine
def old_style():
    yield from asyncio.Future()


class Awaitable:
    def __await__(self):
        return wrapped().__await__()


async def wrapped():
    await old_style()


async def awaits_an_object():
    await Awaitable()


async def in_a_thread(started):
    asyncio.get_running_loop().call_soon(started.set)
    await asyncio.Future()


async def parked():
    started = threading.Event()
    threading.Thread(target=asyncio.run, args=[in_a_thread(started)], daemon=True).start()
    tasks = [asyncio.create_task(wait()) for wait in (gathers, joins, iterates, awaits_an_object)]
    await asyncio.sleep(0.01)
    started.wait()
    await meet_test("ready")
    return tasks


async def timed_wait(wait, *args):
    began = time.monotonic_ns()
    await wait(*args)
    waited_ns[wait.__name__] += time.monotonic_ns() - began


async def waits_for_lock(lock):
    async with lock:
        pass


async def naps_short():
    await asyncio.sleep(0.04)


async def naps_long():
    await asyncio.sleep(0.09)


async def napper(delay, rounds):
    await asyncio.sleep(delay)
    for _ in range(3 * rounds):
        await timed_wait(naps_short)
        await asyncio.create_task(timed_wait(naps_long))


async def timed(rounds=3):
    lock = asyncio.Lock()
    await meet_test("ready")
    async with asyncio.TaskGroup() as group:
        for number in range(13):
            group.create_task(napper(0.01 * number, rounds))
        for _ in range(rounds):
            async with lock:
                group.create_task(timed_wait(waits_for_lock, lock))
                await asyncio.sleep(0.3)
            await asyncio.sleep(0.07)
    print(*(f"{name} {ns}" for name, ns in waited_ns.items()))
    await meet_test("done")


async def is_held_up(event):
    await event.wait()


async def blocks_the_loop():
    event = asyncio.Event()
    task = asyncio.create_task(is_held_up(event))
    await asyncio.sleep(0)
    event.set()
    print("ready", flush=True)
    sys.stdin.readline()
    await task


async def churn():
    """Lasting tasks lie among those that come and go as fast as they can."""
    async def spawns():
        while True:
            await asyncio.gather(*(asyncio.sleep(0) for _ in range(8)))

    tasks = [asyncio.create_task(spawns()) for _ in range(4)]
    for _ in range(100):
        tasks.append(asyncio.create_task(calls_sleeps()))
        await asyncio.sleep(0)
    await meet_test("ready")


async def thread_churn():
    """Threads come and go, some with a loop of their own, and their memory is used again."""
    def starts_threads():
        while True:
            threads = [threading.Thread(target=time.sleep, args=[0.001]) for _ in range(3)]
            threads.append(threading.Thread(target=asyncio.run, args=[asyncio.sleep(0.001)]))
            for act in threading.Thread.start, threading.Thread.join:
                for thread in threads:
                    act(thread)
            litter[:] = [b"x" * size for size in range(600, 1200, 16) for _ in range(4)]
            time.sleep(0.001)

    litter = []
    tasks = [asyncio.create_task(calls_sleeps()) for _ in range(100)]
    threading.Thread(target=starts_threads, daemon=True).start()
    await meet_test("ready")
    return tasks


asyncio.run(globals()[sys.argv[1]]())
