from .. import runner
from .command import BENCHMARK

if __name__ == "__main__":
    runner.main(BENCHMARK)
