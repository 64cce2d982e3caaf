@pytest.mark.parametrize("method", ["NuRD", "reweighted"])
def test_a_site_where_nothing_can_be_seen_is_not_handed_to_its_usual_class(method):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=6000)
    is_clear = y == (rng.random(6000) < 0.9)  # The clear site has mostly the ill.
    X = np.column_stack([is_clear * (4 * y - 2) + 0.3 * rng.normal(size=6000), rng.normal(size=6000)])
    model = NuRDClassifier("linear", method=method, random_state=0).fit(X, y, nuisance=is_clear)
    assert model.predict_proba(X[~is_clear])[:, 1].mean() == pytest.approx(0.5, abs=0.04)
