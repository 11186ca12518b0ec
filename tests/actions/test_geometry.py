import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.transform import Rotation

from roadcast.actions.anatomy import landmarks, lineage, parents, twins
from roadcast.actions.augmentation import rotation
from roadcast.actions.clips import read_bones, read_clips
from roadcast.actions.fit import nearest_neighbours
from roadcast.actions.motion import Stance, resampled
from roadcast.actions.options import ClipOptions


def mapped(clips, change):
    """The table with `change` applied to each clip's points `[frame, joint, 3]`."""
    columns = [name for name in clips if name[-2] == "_"]
    table = clips.copy()
    for _, clip in clips.groupby("clip"):
        points = clip[columns].to_numpy().reshape(len(clip), -1, 3)
        table.loc[clip.index, columns] = change(points).reshape(len(clip), -1)
    return table


def misplaced(clips):
    rng = np.random.default_rng(1)

    def change(points):
        turn = Rotation.from_euler("y", rng.uniform(-np.pi, np.pi)).as_matrix()
        return (points @ turn + rng.normal(0, 5, 3)) * 10 ** rng.uniform(-2, 3)

    return mapped(clips, change)


def test_moving_scaling_and_turning_a_clip_leaves_its_prediction_unchanged(run, clips):
    pd.testing.assert_frame_equal(run.probabilities(misplaced(clips)), run.probabilities(clips), atol=1e-4)


def test_lying_down_is_not_standing(run, clips):
    lying = mapped(clips, lambda points: points @ Rotation.from_euler("x", 90, degrees=True).as_matrix())
    assert (run.probabilities(lying) - run.probabilities(clips)).abs().max(axis=None) > 0.1


@pytest.mark.parametrize(
    ("up", "axis", "degrees"), [("z", "x", 90), ("-z", "x", -90), ("-y", "x", 180), ("x", "z", -90), ("-x", "z", 90)]
)
def test_another_axis_may_point_up(run, clips, up, axis, degrees):
    tipped = mapped(clips, lambda points: points @ Rotation.from_euler(axis, degrees, degrees=True).as_matrix().T)
    pd.testing.assert_frame_equal(run.probabilities(tipped, up=up), run.probabilities(clips), atol=1e-4)


def test_training_clips_may_face_any_way(clips, bones):
    def aligned(table):
        read = read_clips(table, ClipOptions(), labelled=False)
        motions = resampled(read, read_bones(bones, read.joints), "y")
        return Stance.fit(motions).align(motions)

    np.testing.assert_allclose(aligned(misplaced(clips)), aligned(clips), atol=1e-8)


def test_the_trunk_the_sides_and_the_tips_are_found_without_names(run):
    joints = np.array(run.record.joints)
    steadiness = dict(zip(joints, run.stance.steadiness, strict=True))
    other_side = {"left": "right", "right": "left"}

    assert steadiness["pelvis"] > 5 * steadiness["left hand"]
    assert joints[twins(run.skeleton, run.stance)].tolist() == [
        " ".join(other_side.get(word, word) for word in joint.split()) for joint in joints
    ]
    assert set(joints[landmarks(run.skeleton, 6)]) == {"neck", "head"} | {
        f"{side} {tip}" for side in other_side for tip in ("hand", "foot")
    }


def test_a_lone_arm_has_no_mirror_image():
    arm = read_bones([("a", "b"), ("b", "c")], list("abc"))
    assert twins(arm, Stance(np.array([[0.0, 2, 0], [0.1, 1, 0], [0, 0, 0]]), np.full(3, 1 / 3))) is None


def test_a_bone_carries_the_joints_beyond_it_in_each_part_of_a_skeleton():
    parent = parents(read_bones([("a", "b"), ("b", "c")], list("abcd")))
    assert parent.tolist() == [1, 1, 1, 3]
    assert lineage(parent).tolist() == [[1, 1, 0, 0], [0, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]]


def test_the_nearest_neighbour_is_the_closest_motion():
    known, unknown = (torch.tensor(x).view(-1, 1, 1, 1).expand(-1, 2, 2, 3) for x in ([0.0, 5, 10], [9.0, 1, 4]))
    assert nearest_neighbours(known, unknown).tolist() == [2, 0, 1]


def test_the_cameras_rotation_is_the_exponential_of_its_angles():
    sizes = torch.tensor([0, 1e-7, 1e-3, 0.4, 3]).view(-1, 1, 1)
    angles = sizes * torch.randn(5, 3, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(rotation(angles - angles.mT), torch.linalg.matrix_exp(angles - angles.mT))
