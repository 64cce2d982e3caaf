"""`monitor` and `adapt`: estimate how a later batch of rows is mixed from the training cells, and use that estimate.

NuRD assumes that p(x | y, z) is fixed, so any batch is a mixture of the cells (y, z) with unknown shares. See "Beyond
Invariance: Test-Time Label-Shift Adaptation". Read the files in this order:

    stored/         what a fit stores about the cells; this is a lower layer, which `_nurd` imports
    prior.py        the prior on the cells' shares in a batch
    shares.py       an estimate of those shares, and the tests on it
    posterior.py    finds that estimate, by generalised least squares
    batch.py        a batch's sufficient statistics, and its verdict
    monitor.py      scores new rows with a model, to get those statistics
    reference.py    makes that `Monitor` from a fitted model, or from labelled reference rows
    sites.py        reads the nuisance that a batch may have, as bins
    labels.py       reads the labels that a batch may have
    score.py        the model's score at the estimated shares, with its interval
    change.py       splits a labelled batch's change in score among the classes, the association and the cells
    cell_shares.py  the shares that the report shows, which labels may overrule
    periods.py      splits the rows into the batches of `by`
    summary.py      the findings as plain data
    api.py          `monitor`
    adapt.py        `adapt`
"""
