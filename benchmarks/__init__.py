"""Benchmarks of unspur against its peers. README.md in this folder says how to run them.

`common` holds what they share, `results` their figures and `figures` their pages. Every other folder is
a benchmark, run as `python -m benchmarks.NAME`:

    __main__.py   names it, with its page and any flags of its own
    jobs.py       what is run, and with which settings. It imports torch only inside a job
    report.py     its tables, from the results file

A benchmark's own tasks, peers, simulations or pictures lie beside those three.
"""
