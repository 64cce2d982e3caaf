"""From cells to typed columns: numbers, dates, booleans and text as people write them.

A column is read in two passes. The first sorts its cells into kinds, such as "a number with a decimal comma", and
counts them. The counts settle the column's type, and each file's decimal mark and date order. The second pass converts.
"""
