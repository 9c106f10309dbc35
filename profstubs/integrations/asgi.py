"""A range for each HTTP request of an ASGI app: the middleware, and the source `asgi`."""

from __future__ import annotations

import itertools
import os
import sys
from contextvars import ContextVar

import profstubs as ps
from profstubs.context.debug_info import ChainGuard
from profstubs.errors import raise_if_signalled, warn_once
from profstubs.integrations.patching import CallPatch
from profstubs.integrations.routes import Routes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Iterator, MutableMapping
    from typing import Any, ClassVar

    Scope = MutableMapping[str, Any]
    Message = MutableMapping[str, Any]
    Receive = Callable[[], Awaitable[Message]]
    Send = Callable[[Message], Awaitable[None]]
    App = Callable[..., Awaitable[None]]

__all__ = ["Middleware"]

_DOMAIN = ps.Domain("asgi")
_SEEN = "profstubs.seen"  # This key marks the ASGI scope of a request that has a range already.
_BODIES = ("http.response.body", "http.response.zerocopysend", "http.response.pathsend")
_NUMBERS_PER_WORKER = 10**9
_MOST_APPS = 64

_name: ContextVar[str | None] = ContextVar("profstubs request", default=None)


def _start_numbering(is_worker: bool) -> None:
    """A worker's numbers begin with its process id, so that each stands for one request."""
    global _numbers
    _numbers = itertools.count(is_worker * os.getpid() * _NUMBERS_PER_WORKER + 1)


def _is_worker() -> bool:
    processes = sys.modules.get("multiprocessing.process")
    if processes is not None and processes.parent_process() is not None:
        return True
    # A spawned worker imports profstubs before it knows its parent.
    return "--multiprocessing-fork" in sys.orig_argv or "gunicorn.workers" in sys.modules


_numbers: Iterator[int]
_start_numbering(_is_worker())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _start_numbering(True))


def _is_wanted(scope: Scope) -> bool:
    # If ranges are muted here, the cause may be only that sampling skipped the previous request on
    # this connection. So this request still gets its chance.
    if _DOMAIN.enabled() or ((outer := ps.capture().scope) is not None and outer.muted):
        return scope.get("type") == "http" and _SEEN not in scope
    return False


class _Request:
    """Stands between the server and the app, to see the status and the last byte."""

    __slots__ = ("_after", "_has_trailers", "_inside", "_name", "_receive", "_send", "_status")

    def __init__(self, name: str, receive: Receive, send: Send) -> None:
        self._name, self._receive, self._send = name, receive, send
        self._status: int | None = None
        self._has_trailers = False
        self._inside: ps.State | None = None  # None once the range has ended.
        self._after: tuple[ps.Annotation, ...] = ()

    async def serve(self, scope: Scope, app: App, *instance: object) -> None:
        scope[_SEEN] = True
        name, outer_name = self._name, _name.get()
        _name.set(name)
        with ps.new_context(), ps.debug_info(request=next(_numbers)), _DOMAIN.annotate(name):
            self._inside = ps.capture()
            try:
                await app(*instance, scope, self.receive, self.send)
            except Exception:
                self._status = 500
                raise
            finally:
                if self._inside is not None:
                    self._set_status(self._inside)
                for block in reversed(self._after):
                    block.__exit__(None, None, None)
                scope.pop(_SEEN, None)
                if _name.get() is name:  # An abandoned task may be closed in another context.
                    _name.set(outer_name)

    async def receive(self) -> Message:
        message = await self._receive()
        if message.get("type") == "http.disconnect":
            self._end()
        return message

    def send(self, message: Message) -> Awaitable[None]:
        kind = message.get("type")
        if kind == "http.response.start":
            status = message.get("status")
            self._status = int(status) if isinstance(status, int) else None  # It may be an enum.
            self._has_trailers = message.get("trailers", False)
        elif kind in _BODIES:
            return self._send_part(message, not (message.get("more_body") or self._has_trailers))
        elif kind == "http.response.trailers":
            return self._send_part(message, not message.get("more_trailers"))
        return self._send(message)

    async def _send_part(self, message: Message, is_last: bool) -> None:
        try:
            await self._send(message)
        except OSError:  # This is how a server says that the client has gone.
            self._end()
            raise
        if is_last:
            self._end()

    def _set_status(self, inside: ps.State) -> None:
        self._inside = None
        if self._status is not None:
            with ps.restore(inside):  # The response may be sent from any task.
                _DOMAIN.set_fields(status=self._status)

    def _end(self) -> None:
        """End the range now, and keep the rest of this task's work from being its child."""
        if (inside := self._inside) is not None:
            self._set_status(inside)
            _DOMAIN.range_end(inside.scope)
            if _name.get() is self._name:  # Not in a task that sends for many requests.
                labels = ChainGuard(ps.capture().info)
                self._after = ps.new_context().__enter__(), labels.__enter__()


async def _run_in_background(plain: App, task: object, /, *args: object, **kwargs: object) -> None:
    # FastAPI runs an empty list of tasks for each endpoint that might have added one.
    if (name := _name.get()) is None or getattr(task, "tasks", None) == []:
        return await plain(task, *args, **kwargs)
    labels = ChainGuard(ps.capture().info)
    _name.set(None)  # A list of tasks is itself a task, and its members get no second range.
    try:
        with ps.new_context(), labels, _DOMAIN.annotate(f"{name} (background)"):
            await plain(task, *args, **kwargs)
    finally:
        _name.set(name)


def _watch_background_tasks(patches: list[CallPatch]) -> None:
    """Patch Starlette's background tasks, as ASGI does not say that work follows a response.

    It is called at the first request, by when FastAPI has defined its subclass.
    """
    if not patches and (module := sys.modules.get("starlette.background")):
        kinds = [module.BackgroundTask]
        for kind in kinds:
            kinds += kind.__subclasses__()
            if "__call__" in vars(kind):
                patches.append(CallPatch(kind, _run_in_background))


class Middleware:
    """Makes each HTTP request of an ASGI 3 app a range, named by its route."""

    _task_patches: ClassVar[list[CallPatch]] = []  # Never undone: a middleware does not stop.

    def __init__(self, app: App) -> None:
        self.app = app
        self._routes: Routes | None = None
        self._has_failed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _is_wanted(scope) and not self._has_failed and (name := self._name(scope)):
            await _Request(name, receive, send).serve(scope, self.app)
        else:
            await self.app(scope, receive, send)

    def _name(self, scope: Scope) -> str | None:
        try:
            if self._routes is None:
                self._routes = Routes(self.app)
                _watch_background_tasks(self._task_patches)
            return self._routes.name(scope)
        except Exception as error:
            raise_if_signalled(error)
            self._has_failed = True
            warn_once(f"the ASGI middleware failed and was set aside: {error!r}")
            return None


class Requests(ps.Source):
    library = "starlette.applications"
    range_cost_ns = 6000

    def __init__(self) -> None:
        self._patch: CallPatch | None = None
        self._task_patches: list[CallPatch] = []
        self._routes: dict[int, Routes] = {}

    def start(self) -> None:
        # The class is patched, as the server of an app that is running holds the instance.
        self._patch = CallPatch(sys.modules["starlette.applications"].Starlette, self._call)
        self.replaces(self._patch.plain)

    def stop(self) -> None:
        patch, self._patch = self._patch, None
        if patch is not None:
            patch.undo()
        while self._task_patches:
            self._task_patches.pop().undo()
        self._routes.clear()

    def _call(
        self, plain: App, app: object, scope: Scope, receive: Receive, send: Send
    ) -> Awaitable[None]:
        if _is_wanted(scope) and (name := self._name(app, scope)):
            return _Request(name, receive, send).serve(scope, plain, app)
        return plain(app, scope, receive, send)

    def _name(self, app: object, scope: Scope) -> str | None:
        try:
            if (routes := self._routes.get(id(app))) is None:
                if len(self._routes) >= _MOST_APPS:
                    self._routes.clear()
                routes = self._routes[id(app)] = Routes(app)  # It holds the app, so the id stays.
                _watch_background_tasks(self._task_patches)
                if self._patch is None:  # Another thread has just stopped the source.
                    self.stop()
            return routes.name(scope)
        except Exception as error:
            self.set_aside(error)
            return None


ps.register_source("asgi", Requests())
