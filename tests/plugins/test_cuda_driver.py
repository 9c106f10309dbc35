import json
import sys

from support import ROOT, cli, run
from support.tools import inner_suite, stand_in_driver


def test_events_and_nvml_on_the_stand_in_driver():
    done = run(sys.executable, *inner_suite("driver_suite.py"), env=stand_in_driver())
    assert " passed" in done.stdout and "skipped" not in done.stdout


def test_the_gpu_tests_that_need_only_a_driver_pass_on_the_stand_in():
    command = ["-m", "pytest", "-q", "-p", "no:cacheprovider"]
    tests = ROOT / "tests/plugins/test_gpu_driver.py"
    done = run(sys.executable, *command, tests, env=stand_in_driver())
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


def test_the_check_times_work_on_each_card_and_gives_the_versions():
    done = cli("doctor", "--check", "cuda", "--json", env=stand_in_driver())
    [cuda] = json.loads(done.stdout)["backends"]
    assert [(each["work"], each["device"]) for each in cuda["timings"]] == [
        ("work", "cuda:0"),
        ("work", "cuda:1"),
    ]
    assert {"profstubs-cuda", "cuda-bindings", "CUDA driver API"} < set(cuda["versions"])
    assert cuda["versions"]["NVIDIA driver"] == "999.1"
    assert (
        cuda["devices"][2].startswith("Stand-in a") and cuda["counters"]["cuda:1 memory MiB"] == 3
    )


def test_the_check_fails_with_a_driver_and_no_card():
    environment = {**stand_in_driver(), "CUDA_VISIBLE_DEVICES": ""}
    done = cli("doctor", "--check", "cuda", env=environment, status=1)
    assert "cuda: failed" in done.stdout and "CUDA_ERROR_NO_DEVICE" in done.stdout
