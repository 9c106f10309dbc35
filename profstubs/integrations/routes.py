"""Naming a request by its route, before the app has routed it.

The routes of Starlette and FastAPI are read and never called. Their own matching runs the user's
convertors, changes the scope, and tries each route in turn.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY"}
_MOST_WRAPPERS = 100


class Routes:
    """The routes of one app, with those that it gains later."""

    def __init__(self, app: Any) -> None:
        self._given = app
        self._look_into(app)
        self._table: _Table | None = None
        # Before Starlette 0.33, a path was matched whole.
        self._strips_root = hasattr(sys.modules.get("starlette.routing"), "get_route_path")

    def _look_into(self, app: Any) -> None:
        self._app = _unwrapped(app)
        self._router = getattr(self._app, "router", self._app)

    def name(self, scope: Mapping[str, Any]) -> str:
        """The request's name. It holds no text from the client, so the names stay few."""
        if self._app is None and "router" not in scope and scope.get("app") is not None:
            self._look_into(scope["app"])  # A middleware that is a closure hides the router.
        method, path = scope["method"], scope["path"]
        if self._app is None:
            return _name(method)
        # FastAPI copies its root_path into the scope, but only after outer middleware has run.
        root = getattr(self._app, "root_path", None) or scope.get("root_path")
        if root and self._strips_root and f"{path}/".startswith(f"{root}/"):
            path = path[len(root) :]
        return self.find(method, path, scope) or _name(method, "(no route)")

    def find(self, method: str, path: str, scope: Mapping[str, Any]) -> str | None:
        table, routes = self._table, self._router.routes
        # Comparing every route with the table is slow, so that is done only if none matches.
        if table is None or [*map(len, table.lists)] != table.sizes or table.lists[0] is not routes:
            table = self._table = _Table(routes)
        route, rest = table.match(method, path, scope)
        if route is None:
            if table.lists != table.copies:
                self._table = None
                return self.find(method, path, scope)
            if path != "/" and getattr(self._router, "redirect_slashes", False):
                other = path.rstrip("/") if path.endswith("/") else f"{path}/"
                if route := table.match(method, other, scope)[0]:
                    return _name(method, f"{route.template} (redirect)")
            return None
        if route.inner is None:
            return route.names.get(method) or _name(method, route.template)
        name = route.inner.find(method, rest, scope)
        return name and name.replace(" ", f" {route.template.removesuffix('/{path}')}", 1)


def _name(method: str, template: str = "") -> str:
    return f"{method if method in _METHODS else 'OTHER'} {template}".rstrip()


def _unwrapped(app: Any) -> Any:
    """The app or router inside its middleware, or None if it is not Starlette's."""
    for _ in range(_MOST_WRAPPERS):
        if app is None or hasattr(getattr(app, "router", app), "url_path_for"):
            return app if hasattr(app, "routes") else None
        app = getattr(app, "app", None)
    return None


class _Route:
    """A route, a mount or a host."""

    __slots__ = ("host", "inner", "names", "regex", "template")

    def __init__(self, route: Any, prefix: str) -> None:
        methods = getattr(route, "methods", None) or ()
        self.host = getattr(route, "host_regex", None)
        has_routes = hasattr(route, "routes")
        inner = _unwrapped(getattr(route, "_base_app", route.app)) if has_routes else None
        self.inner = None if inner is None else Routes(inner)
        if prefix or self.host:
            path = prefix + getattr(route, "path", "") + "/{path:path}" * has_routes
            self.regex, self.template, _ = sys.modules["starlette.routing"].compile_path(path)
        else:
            self.regex, self.template = route.path_regex, route.path_format
        self.names = {method: f"{method} {self.template}" for method in methods}


class _Branch:
    """The routes that a path may match if it begins with certain segments, in the app's order."""

    __slots__ = ("branches", "routes")

    def __init__(self, routes: list[_Route]) -> None:
        self.routes = routes
        self.branches: dict[str, _Branch] = {}

    def add(self, route: _Route, segments: list[str]) -> None:
        if segments and "{" not in segments[0]:
            if segments[0] not in self.branches:
                self.branches[segments[0]] = _Branch(self.routes[:])
            self.branches[segments[0]].add(route, segments[1:])
        else:
            self.routes.append(route)
            for branch in self.branches.values():
                branch.add(route, [])


class _Table:
    def __init__(self, routes: list[Any]) -> None:
        self.lists: list[list[Any]] = []
        self.copies: list[list[Any]] = []  # A list that differs from its copy has changed.
        self._root = _Branch([])
        self._add(routes, "")
        self.sizes = [*map(len, self.copies)]

    def _add(self, routes: list[Any], prefix: str) -> None:
        self.lists.append(routes)
        self.copies.append(copy := routes[:])
        for given in copy:
            if hasattr(given, "include_context"):  # An older FastAPI copies included routes.
                self._add(given.original_router.routes, prefix + given.include_context.prefix)
            elif _serves_http(given):
                route = _Route(given, prefix)
                self._root.add(route, route.template.split("/"))

    def match(self, method: str, path: str, scope: Mapping[str, Any]) -> tuple[_Route | None, str]:
        """The matching route, even if it refuses the method, and for a mount the path's rest."""
        branch = self._root
        for segment in path.split("/"):
            if (further := branch.branches.get(segment)) is None:
                break
            branch = further
        refusing = None
        for route in branch.routes:
            found = route.regex.match(path)
            if found and (route.host is None or route.host.match(_host(scope))):
                if method in route.names or not route.names:
                    return route, f"/{found['path']}" if route.inner else ""
                refusing = refusing or route
        return refusing, ""


def _serves_http(route: Any) -> bool:
    """False for a websocket, and for a kind of route that we do not know."""
    has_pattern = hasattr(route, "path_regex") or hasattr(route, "host_regex")
    return has_pattern and (hasattr(route, "methods") or hasattr(route, "routes"))


def _host(scope: Mapping[str, Any]) -> str:
    host: bytes = next((value for key, value in scope["headers"] if key == b"host"), b"")
    return host.decode("latin-1").partition(":")[0].lower()
