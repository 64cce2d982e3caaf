"""Benchmarks of unspur against its peers. docs/figures.md says how to run them.

`common` holds what they share. Every other folder is a benchmark, run as `python -m benchmarks.NAME`:

    __main__.py   names it, with its page and any flags of its own
    jobs.py       what is run, and with which settings. It imports torch only inside a job
    report.py     its targets and tables, from the results file

A benchmark's own tasks, peers, simulations or pictures lie beside those three.
"""
