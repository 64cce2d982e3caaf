"""What a fit stores for the monitor. It holds summaries only, since a row's scores could reveal its features.

cells.py        the strata of the label and the bins of the nuisance
gaussians.py    a Gaussian model of the scores in each cell
mixture.py      each cell's moments, from which a batch's shares are estimated
ranges.py       the distribution of each feature, to recognise unfamiliar rows
head.py         the head of an adapted classifier
"""
