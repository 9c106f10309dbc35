import profstubs_itt
from profstubs.testing import Conformance


class TestItt(Conformance):
    make_stubs = profstubs_itt.IttStubs
