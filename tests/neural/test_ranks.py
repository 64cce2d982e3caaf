import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from unspur import load

pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
SCRIPT = Path(__file__).with_name("ranks_script.py")
ROUNDING = 1e-4


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(SCRIPT))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def ranks(folder, script):
    """What each of two ranks found."""
    script["interrupt"](lambda: script["handed_over"](folder), at_step=4)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    # torchrun picks the port as it binds it. One found free beforehand could be taken in the meantime.
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", SCRIPT, folder]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    variables = os.environ | {
        "GLOO_SOCKET_IFNAME": loopback,
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as torchrun:
        try:
            errors = torchrun.communicate(timeout=400)[1]
        finally:
            torchrun.terminate()  # which, unlike a kill, ends its ranks too
    assert torchrun.returncode == 0, errors
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


@pytest.mark.parametrize(
    "case",
    ["images", "table", "own_network", "values", "critic", "generated", "baselines", "irm", "own_loop"],
)
def test_two_ranks_equal_each_other_and_match_one_process(ranks, script, case):
    alone = script[case]()
    assert np.std(alone) > 100 * ROUNDING
    assert ranks[0][case] == ranks[1][case]
    np.testing.assert_allclose(ranks[0][case], alone, atol=ROUNDING, rtol=ROUNDING / 2)


@pytest.mark.parametrize("case", ["table", "images"], ids=["penalty", "batch normalisation"])
def test_they_would_not_match_with_each_ranks_own_statistics(ranks, case):
    assert np.abs(np.subtract(ranks[0]["with_own_statistics"][case], ranks[0][case])).max() > 30 * ROUNDING


def test_what_is_left_to_chance_is_shared_and_every_rank_may_save(ranks, folder, script):
    assert ranks[0]["by_chance"] == ranks[1]["by_chance"]
    assert len({(folder / f"{name}.unspur").read_bytes() for name in ("0", "1", "all")}) == 1
    saved = load(folder / "all.unspur", network=script["nn"].Linear(3, 4))
    np.testing.assert_allclose(saved.decision_function(script["TABLE"]), ranks[0]["by_chance"], atol=1e-6)


def test_ranks_resume_from_what_the_first_wrote(ranks, folder):
    for rank in ranks:
        assert rank["resumed"]["after"] == rank["resumed"]["unbroken"]
        assert rank["resumed"]["steps"] == [0, 24 - 16]
    assert not (folder / "checkpoints-1").exists()


def test_ranks_resume_a_fit_that_another_process_started(ranks, script):
    assert ranks[0]["handed_over"]["steps"] == [0, 10 - 4]
    np.testing.assert_allclose(ranks[0]["handed_over"]["after"], script["images"](), atol=ROUNDING)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("data", "Rank 1 differs from rank 0 in X,"),
        ("settings", "in the setting epochs,"),
        ("irm data", "do not hold the same data"),
        ("irm seed", "the same whole number as random_state"),
        ("sizes", "have 10, 11 rows"),
    ],
)
def test_every_rank_is_told_when_they_differ(ranks, case, message):
    assert [message in rank["errors"][case] for rank in ranks] == [True, True]
