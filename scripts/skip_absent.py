"""A pytest plugin for check-lowest: a test that stops at an optional package which is absent is skipped.

The ordinary run has every package and does not load this, so there a failed import is a failure.
"""

from importlib.util import find_spec

import pytest

OPTIONAL = ["PIL", "matplotlib", "playwright", "pydicom", "torch", "transformers"]
ABSENT = {name for name in OPTIONAL if find_spec(name) is None}


def absent_package(error):
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and error.name in ABSENT:
            return error.name
        error = error.__cause__ or error.__context__
    return None


def skip_if_absent(report, node, call):
    if report.failed and call and call.excinfo and (name := absent_package(call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (str(node.path), 0, f"Skipped: needs {name}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return skip_if_absent(report, collector, getattr(report, "call", None))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return skip_if_absent((yield), item, call)
