"""Show what each backend and source can do here, and the remedy for any that cannot work."""

from __future__ import annotations

import argparse
import json
import warnings
from importlib.util import find_spec
from typing import Any

from profstubs._core.text import describe_error
from profstubs.backend import registry
from profstubs.backend.status import BackendStatus, backends
from profstubs.backend.stubs import DefaultStubs
from profstubs.cli import arguments
from profstubs.cli.printing import print_entry
from profstubs.errors import ProfstubsWarning
from profstubs.sources import registry as sources


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument(
        "--check",
        nargs="*",
        metavar="NAME",
        help="run these backends, or each enabled one, and compare device time with the host's",
    )
    parser.add_argument(
        "--timeout",
        type=arguments.seconds,
        default=60,
        metavar="SECONDS",
        help="how long the check of one backend may take (default: 60)",
    )


def _examine(status: BackendStatus) -> dict[str, Any]:
    found = {**vars(status), "annotates": status.state == "enabled", "times": False}
    found |= {"untimed_reason": None, "devices": []}
    stubs = registry.get_stubs(status.name)
    if status.state != "broken" and not isinstance(stubs, DefaultStubs):
        try:
            found["untimed_reason"] = stubs.untimed_reason()
            found["times"] = found["annotates"] and found["untimed_reason"] is None
            found["devices"] = list(map(str, stubs.list_devices()))
        except Exception as error:
            found["untimed_reason"] = f"Asking about its devices raised {describe_error(error)}"
    return found


def _examine_source(name: str) -> dict[str, Any]:
    slot, entry = sources.slot(name), registry.plugins(registry.SOURCE).get(name)
    source, distribution = slot.load(), entry.dist if entry else None
    state, reason = "enabled", None
    if source is None:
        state, reason = (
            "broken",
            f"Upgrade or uninstall its plugin, which failed with {slot.failure}",
        )
    elif source.library and not find_spec(package := source.library.partition(".")[0]):
        state, reason = (
            "disabled",
            f"It is for programs that use {package}, which is not installed.",
        )
    return {
        "name": registry.SOURCE + name,
        "reason": reason,
        "distribution": distribution.name if distribution else None,
        "version": distribution.version if distribution else None,
        "state": state,
        "annotates": reason is None,
        "times": False,
        "untimed_reason": None,
        "devices": [],
        "library": source.library if source else None,
    }


def _show(found: dict[str, Any]) -> None:
    source = f" ({found['distribution']} {found['version']})" if found["distribution"] else ""
    lines = [
        "annotates: " + ("yes" if found["annotates"] else f"no. {found['reason']}"),
        "times: " + ("yes" if found["times"] else f"no. {found['untimed_reason'] or ''}"),
        *(f"device: {device}" for device in found["devices"]),
    ]
    if "library" in found:
        when = f"once the program imports {found['library']}" if found["library"] else "always"
        lines = [found["reason"] or f"starts under --auto: {when}"]
    print_entry(f"{found['name']}: {found['state']}{source}", lines)


def main(options: argparse.Namespace) -> int:
    if options.check is not None:
        from profstubs.cli import check

        return check.main(options.check, options.timeout, options.json)
    with warnings.catch_warnings(action="ignore", category=ProfstubsWarning):
        findings = [_examine(status) for status in backends()]
        findings += map(_examine_source, sources.names())
    if options.json:
        print(json.dumps(findings, indent=2))
    else:
        for found in findings:
            _show(found)
    return 0
