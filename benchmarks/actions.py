"""Accuracy of the action classifier at default settings, over several seeds.

python benchmarks/actions.py CLIPS BONES --test-subjects 2,4,6,8
"""

import argparse
import statistics
import time

import torch

from roadcast import actions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips")
    parser.add_argument("bones")
    parser.add_argument("--test-subjects", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    accuracies = []
    for seed in range(arguments.seeds):
        started = time.process_time()
        run = actions.train(
            arguments.clips, arguments.bones, test_subjects=arguments.test_subjects, seed=seed, device="cpu"
        )
        test, seconds = run.record.test, time.process_time() - started
        accuracies.append(test.network.accuracy)
        worst = sorted(test.network.recall.items(), key=lambda item: item[1])[:3]
        print(f"Seed {seed}: {run.record.verdict} {seconds:.0f} CPU seconds on one thread.")
        print("  Lowest recall:", ", ".join(f"{action} {recall:.0%}" for action, recall in worst), flush=True)
    print(f"Mean accuracy: {statistics.mean(accuracies):.1%}")


if __name__ == "__main__":
    main()
