"""From a command's files to the arguments of the library's functions.

Every command opens its `Files` through `opener`. The modules `fit`, `audit`, `scan` and `predict` hold what is
particular to one command.
"""
