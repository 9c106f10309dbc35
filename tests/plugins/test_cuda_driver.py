import json
import sys

from support import cli, run
from support.tools import inner_suite, stand_in_driver


def test_events_and_nvml_on_the_stand_in_driver():
    done = run(sys.executable, *inner_suite("driver_suite.py"), env=stand_in_driver())
    assert " passed" in done.stdout and "skipped" not in done.stdout


def test_doctor_lists_the_cards():
    [cuda] = [
        b
        for b in json.loads(cli("doctor", "--json", env=stand_in_driver()).stdout)
        if b["name"] == "cuda"
    ]
    assert (cuda["distribution"], cuda["times"], len(cuda["devices"])) == (
        "profstubs-cuda",
        True,
        3,
    )
