"""A small service's recording in which every time is chosen, for the tests of the page."""

from pathlib import Path

from support import MS
from support.logs import Kind, Log2


def service(folder="run", ranks=1, query_ms=4.0, render_ms=2.0):
    """Twenty requests for each rank. Request 7 has a slow query, waits for a pool, and fails."""
    for rank in range(ranks):
        log = Log2(pid=100 + rank, token=rank + 1 << 40)
        log.note(Kind.PROCESS, "name", "service.py")
        if ranks > 1:
            log.note(Kind.PROCESS, "rank", rank)
        for request in range(20):
            now, is_odd = request * 200 * MS, request == 7
            query_ns = int((60 if is_odd else query_ms * (1 + 3 * rank)) * MS) + request * 1000
            wait_ns, render_ns = 30 * MS * is_odd, int(render_ms * MS)
            whole_ns = query_ns + wait_ns + render_ns + MS
            handle = log.range("handle", now, whole_ns, 0, True, request=request)
            query = log.range("query", now, query_ns, handle, request=request, tenant="acme")
            log.note(Kind.FIELD, "rows", request * 10, query)
            log.range("connect", now, MS, query, request=request, tenant="acme")
            now += query_ns + wait_ns
            if is_odd:
                log.wait(Kind.QUEUED, "thumbnails", now - wait_ns, now, handle, request=request)
                log.note(Kind.ERROR, None, "ValueError: the password is hunter2", handle)
            log.range("render", now, render_ns, handle, request=request)
            log.range("flush", now + 10 * MS, MS // 2)
            log.counter("depth", now + 20 * MS, float(request % 5))
        log.save(folder)
    return folder


def runs(folder, **times_ms):
    """Five runs that differ by a little noise."""
    Path(folder).mkdir()
    for run in range(5):
        noisy = {name: ms * (1 + run % 3 / 200) for name, ms in times_ms.items()}
        service(f"{folder}/{run}", **noisy)
    return folder
