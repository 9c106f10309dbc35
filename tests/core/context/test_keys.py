"""Dispatch keys."""

import pytest

import profstubs as ps
from profstubs.context import keys
from profstubs.testing import CapturingStubs
from support import block, python, recording


def test_keys_choose_backends_domains_and_the_recorder():
    stubs, noisy = CapturingStubs(), ps.Domain("MyLib.debug", default=False)
    ps.register_methods("chosen", stubs)
    with recording() as run:
        block("recorded")
        noisy.mark("silent")
        with ps.include(" Chosen "), ps.include("Domain: mylib.debug"):
            with noisy.annotate("both"), ps.exclude("record"):
                block("backend only")
                with ps.exclude("chosen"):
                    block("nowhere")
            with ps.exclude("domain:MyLib.debug"):
                noisy.mark("silent")
    assert (run.names, stubs.names) == (["recorded", "both"], ["both", "backend only"])
    assert not run.trace.marks() and not stubs.marks


def test_an_unknown_key_names_the_near_matches():
    for guard in (ps.include, ps.exclude, keys.is_included):
        with pytest.raises(ps.UnknownKeyError, match="Did you mean 'cuda'"):
            guard("cdua")
    with pytest.raises(ps.UnknownKeyError, match="'record'"):
        ps.exclude("recrod")


def test_the_process_wide_exclusion_wins():
    python(
        """
        with ps.profile("run"), ps.include("domain:noisy"):
            ps.context.keys.set_excluded("domain:noisy", False)
            assert ps.context.keys.is_excluded("domain:noisy")
            for domain in ("noisy", "other"):
                ps.Domain(domain).mark("m")
        assert [mark.domain for mark in ps.load("run").marks()] == ["other"]
        """,
        env={"PROFSTUBS_EXCLUDE": " cuda , Domain:Noisy,"},
    )
