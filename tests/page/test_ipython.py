import pytest

import profstubs as ps
from support.logs import Log2
from support.service_log import service


def test_ipython_shows_the_report_and_the_page():
    formatters = pytest.importorskip("IPython.core.formatters")
    trace, formatter = ps.load(service()), formatters.DisplayFormatter()
    for source in (trace, trace.diff(trace)):
        bundle, _ = formatter.format(source)
        assert bundle["text/plain"] == source.summary()
        assert bundle["text/html"].startswith("<iframe")
        assert formatter.format([source])[0] == {"text/plain": repr([source])}
    slowest = trace.slowest("handle")
    assert formatter.format(slowest)[0] == {"text/plain": slowest.summary()}
    assert formatter.format([slowest])[0] == {"text/plain": "[<SlowestReport: 20 calls of handle>]"}
    assert "%%profstubs --auto" in formatter.format(ps.load(Log2().save("empty")))[0]["text/plain"]
