import numpy as np
import pandas as pd
import pytest

from roadcast import actions

POSE = {
    "pelvis": (0, 1, 0),
    "neck": (0, 1.5, 0.02),
    "head": (0, 1.7, 0.05),
    "left elbow": (-0.3, 1.25, 0),
    "left hand": (-0.35, 1, 0.1),
    "right elbow": (0.3, 1.25, 0),
    "right hand": (0.35, 1, 0.1),
    "left foot": (-0.15, 0, 0),
    "right foot": (0.15, 0, 0),
}
BONES = [("pelvis", "neck"), ("neck", "head")] + [
    bone
    for side in ("left", "right")
    for bone in [("neck", f"{side} elbow"), (f"{side} elbow", f"{side} hand"), ("pelvis", f"{side} foot")]
]
# The joint that moves, and where to. The two waves are each other's mirror image.
MOVES = {
    "kick": ("right foot", (0, 0.4, 0.7)),
    "wave left": ("left hand", (0, 0.8, 0)),
    "wave right": ("right hand", (0, 0.8, 0)),
}


@pytest.fixture(scope="session")
def bones():
    return BONES


@pytest.fixture(scope="session")
def clips():
    """Four subjects of different sizes perform each action twice, in their own number of frames."""
    rng, tables = np.random.default_rng(0), []
    columns = [f"{joint}_{axis}" for joint in POSE for axis in "xyz"]
    for subject in range(1, 5):
        for label, (joint, way) in MOVES.items():
            for take in (1, 2):
                count = rng.integers(8, 16)
                points = np.array(list(POSE.values())) + rng.normal(0, 0.01, (count, len(POSE), 3))
                points[:, list(POSE).index(joint)] += np.outer(np.sin(np.linspace(0, np.pi, count)), way)
                table = pd.DataFrame(points.reshape(count, -1) * (1 + subject / 10), columns=columns).round(4)
                clip = f"{label} {subject}.{take}"
                tables.append(table.assign(clip=clip, frame=range(count), label=label, subject=subject))
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="session")
def run(clips):
    return actions.train(clips, BONES, test_subjects=[2, 4], epochs=60)
