import numpy as np
import pandas as pd
import pytest

from roadcast import InputError
from roadcast.actions.clips import read_bones, read_clips
from roadcast.actions.motion import FRAMES, resampled
from roadcast.actions.options import ClipOptions

HEADER = "clip,frame,label,a_x,a_y,b_x,b_y\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return save


def read(source):
    return read_clips(source, ClipOptions(), labelled=True)


def motion_of(path, bones=(("a", "b"),)):
    clips = read(path)
    return resampled(clips, read_bones(bones, clips.joints), "y")[0]


def test_order_repeats_and_dialect_change_nothing(clips, tmp_path):
    messy = pd.concat([clips, clips.head(3)]).sample(frac=1, random_state=0).iloc[:, ::-1]
    messy.rename(columns={"clip": "Clip", "head_x": "head_X"}).to_csv(tmp_path / "c.csv", sep=";", decimal=",")
    clean, other = read(clips), read(tmp_path / "c.csv")

    assert other.joints == clean.joints
    for name, label, points in zip(clean.names, clean.labels, clean.points, strict=True):
        assert other.labels[other.names.index(name)] == label
        np.testing.assert_array_equal(other.points[other.names.index(name)], points)


def test_names_stay_text_and_a_label_may_stand_once(saved):
    clips = read(saved(HEADER + "007,0,01,1,1,1,2\n007,1,,1,1,1,2\n7,0,NA,1,1,1,2\n"))
    assert (clips.names, clips.labels, clips.dimensions) == (("007", "7"), ("01", "NA"), 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "c,0,sit,1,1,1,2\nc,1,run,1,1,1,2\n", "line 3: the clip 'c' has two labels, 'sit' and 'run'"),
        (HEADER + "c,0,sit,1,1,1,2\nc,0,sit,1,1,1,3\n", "lines 2 and 3: frame 0 of the clip 'c' has two"),
        (HEADER + "c,0,sit,1,1,1,2\nd,0,,1,1,1,2\n", "no label for the clip d"),
        (HEADER + "c,0,sit,1,1,1,2\nc,,sit,1,1,1,2\n", "line 3: the frame is missing"),
        (HEADER + "c,0,sit,1,1,1,2\nc,1,sit,1,one,1,2\n", "line 3, column 'a_y'"),
        (HEADER + "c,0,sit,1,1,1,2\nc,1,sit,1,inf,1,2\n", "line 3, column 'a_y': the value is infinite"),
        (HEADER + "c,0,sit,0,0,0,0\n", "most joints of the clip 'c' have no position"),
        (HEADER, "no frames"),
        ("clip,frame,a_x,a_y,b_x,b_y\nc,0,1,1,1,2\n", "no column 'label'"),
        ("clip,frame,label,a_x,a_y,a_z,b_x,b_y\nc,0,sit,1,1,1,1,2\n", "no column b_z"),
        ("clip,frame,label,a_x,a_y,b_x,b_y,b_y\nc,0,sit,1,1,1,1,2\n", "two columns named 'b_y'"),
    ],
)
def test_faulty_clips_are_explained(saved, text, message):
    with pytest.raises(InputError, match=message):
        motion_of(saved(text))


@pytest.mark.parametrize("text", ["from,to\na,b\nc,b\n", "a,b\nb,a\nb,c\n", "bone;parent;child\n1;a;b\n2;b;c\n"])
def test_bones_join_both_ways_with_or_without_a_header(saved, text):
    assert read_bones(saved(text), list("abc")).weights.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


def test_a_header_is_no_bone_where_joints_are_numbered(saved):
    assert read_bones(saved("from,to\n1,2\n"), ["1", "2"]).weights.nnz == 2


@pytest.mark.parametrize(
    ("text", "line"), [("from,to\nhead,neck\nnek,head\n", 3), ("head,nek\n", 1), ("nek,hed\nhead,neck\n", 1)]
)
def test_a_bone_to_an_unknown_joint_is_explained(saved, text, line):
    with pytest.raises(InputError, match=f"line {line}: the clips have no joint 'nek'. Did you mean 'neck'"):
        read_bones(saved(text), ["head", "neck"])


@pytest.mark.parametrize("middle", ["4,5,4,7", ",,4,7", "4,,4,7", "0,0,4,7", "0,0,0,0"])
def test_time_follows_the_frame_numbers_and_gaps_are_filled(saved, middle):
    motion = motion_of(saved(HEADER + f"c,10,go,2,5,2,7\nc,11,go,{middle}\nc,20,go,22,5,22,7\n"))
    np.testing.assert_allclose(motion[:, 0, 0], np.linspace(1, 11, FRAMES))  # In bones, which are 2 long.
    np.testing.assert_allclose(motion[:, :, 1], np.tile([2.5, 3.5], (FRAMES, 1)))


def test_a_joint_that_stays_at_the_origin_is_not_missing(saved, caplog):
    assert not motion_of(saved(HEADER + "c,0,go,0,0,0,1\nc,1,go,0,0,1,0\n"))[:, 0].any()
    assert not caplog.records


def test_a_joint_that_is_never_seen_follows_its_neighbour(saved, caplog):
    path = saved("clip,frame,label,a_x,a_y,b_x,b_y,c_x,c_y\nc,0,go,1,1,1,2,,\n")
    motion = motion_of(path, [("a", "b"), ("b", "c")])
    np.testing.assert_array_equal(motion[:, 2], motion[:, 1])
    assert "were filled" in caplog.text


def test_a_brief_move_in_a_long_clip_is_not_skipped(saved):
    rows = "".join(f"c,{frame},go,{11 if frame == 5 else 1},1,{11 if frame == 5 else 1},2\n" for frame in range(640))
    assert motion_of(saved(HEADER + rows))[:2, 0, 0] == pytest.approx([2, 1])
