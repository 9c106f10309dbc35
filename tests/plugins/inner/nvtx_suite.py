import profstubs as ps
import profstubs_cuda
from profstubs.testing import Conformance


class TestCudaUnderNsys(Conformance):
    make_stubs = profstubs_cuda.CudaStubs

    # These need a driver. driver_suite.py runs them.
    test_an_event_carries_the_host_time = test_elapsed_is_in_microseconds = None
    test_on_each_device_switches_and_restores_even_after_an_error = None
    test_events_of_one_queue_give_it_one_name = None


def test_the_tool_switches_it_on():
    assert ps.cuda_stubs().enabled()
