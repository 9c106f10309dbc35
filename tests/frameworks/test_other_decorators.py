"""`annotate` above the decorators of other libraries."""

import networkx
import wrapt

import profstubs as ps
from profstubs.testing import capturing


def test_wrapt_still_runs_and_binds():
    @wrapt.decorator
    def with_instance(function, instance, args, kwargs):
        return instance, function(*args, **kwargs)

    class Owner:
        @ps.annotate("method")
        @with_instance
        def method(self):
            return 1

        @ps.annotate("class")
        @with_instance
        @classmethod
        def make(cls):
            return 2

    with capturing() as seen:
        owner = Owner()
        assert (owner.method(), owner.make()) == ((owner, 1), (Owner, 2))
    assert seen.names == ["method", "class"]


def test_a_function_that_rewrites_itself_at_its_first_call():
    @ps.annotate("size")
    @networkx.utils.not_implemented_for("directed")
    def size(graph):
        return len(graph)

    with capturing() as seen:
        assert [size(networkx.path_graph(3)) for _ in range(3)] == [3] * 3
    assert seen.names == ["size"] * 3
