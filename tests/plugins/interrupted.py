"""Ranges with a KeyboardInterrupt at each place in turn where a backend makes Python run."""

import itertools
import sys

import profstubs as ps

numbers = itertools.count()


def in_function():
    name = f"new {next(numbers)}"
    with ps.annotate(name, **{name: True}):
        ps.set_fields(**{f"late {name}": None})


def in_generator():
    name = f"new {next(numbers)}"
    with ps.annotate(name, **{name: True}):
        yield ps.set_fields(**{f"late {name}": None})


def is_interrupted(work, after_calls):
    calls = itertools.count()

    def on_event(frame, event, _):
        if event == "call" and frame.f_code.co_name == "c_text" and next(calls) == after_calls:
            raise KeyboardInterrupt

    sys.setprofile(on_event)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


for work in in_function, lambda: list(in_generator()):
    work()
    for place in itertools.count():
        if not is_interrupted(work, place):
            break
ps.mark("last")
