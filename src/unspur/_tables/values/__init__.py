"""From cells to typed columns: numbers, dates, booleans and text as people write them.

`numbers`, `dates` and `words` list the accepted spellings. A first pass (`survey`) sorts a column's `cells` into kinds,
such as "a number with a decimal comma", and counts them. The counts decide its type and formats (`choices`), and a
second pass converts it (`conversions`). `columns` drives these steps.
"""
