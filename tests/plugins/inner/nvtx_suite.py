import profstubs as ps
import profstubs_cuda
from profstubs.testing import Conformance


class TestCudaUnderNsys(Conformance):
    make_stubs = profstubs_cuda.CudaStubs


def test_the_tool_switches_it_on():
    assert ps.cuda_stubs().enabled()
