"""Training from tables to a run folder."""

import hashlib
import json
import logging
from typing import Any

from roadcast.actions.clips import Bones, Clips, Table, read_bones, read_clips
from roadcast.actions.fit import fit
from roadcast.actions.options import ActionOptions
from roadcast.actions.run import ActionRun, load
from roadcast.errors import InputError
from roadcast.folder import MANIFEST, check_destination, checkpoint_path
from roadcast.graph import Graph
from roadcast.training.checkpoint import Checkpoint
from roadcast.training.device import choose_device, is_leader
from roadcast.training.loop import Diverged, Observer

log = logging.getLogger(__name__)

_DEFAULTS = {"learning_rate": 5e-3, "weight_decay": 0.05}


def train(clips: Table, bones: Bones, *, observer: Observer | None = None, **options: Any) -> ActionRun:
    """Train an action classifier, and score it beside a nearest neighbour if there are test subjects.

    `clips` is a table or its path; `bones` is that, or pairs of joint names. `options` are those of
    `roadcast actions train`, such as `test_subjects=[2, 4]` or `out="runs/gym"`.
    """
    config = ActionOptions.parse(_DEFAULTS | {name: value for name, value in options.items() if value is not None})
    choose_device(config.device)  # Mistakes are reported before the clips are read.
    if config.out is None and config.resume:
        raise InputError("There is nothing to resume from without --out.", "Name the interrupted run's folder.")
    if config.out:
        is_finished = (config.out / MANIFEST).exists() and not checkpoint_path(config.out).exists()
        if config.resume and is_finished and not config.overwrite:
            log.warning("%s is already finished, so nothing is trained. Add --overwrite to train anew.", config.out)
            return load(config.out)
        check_destination(config.out, config.overwrite or config.resume)

    read = read_clips(clips, config, labelled=True)
    skeleton = read_bones(bones, read.joints, config.encoding)
    if config.out is None:
        return fit(read, skeleton, config, None, observer)

    checkpoint = Checkpoint(checkpoint_path(config.out), _fingerprint(read, skeleton, config))
    checkpoint.claim(config.resume, config.overwrite)
    try:
        run = fit(read, skeleton, config, checkpoint, observer)
    except Diverged:
        checkpoint.discard()  # Resuming would only diverge again.
        raise
    if is_leader():
        run.save(config.out, config.overwrite or config.resume)
        checkpoint.discard()
    return run


def _fingerprint(clips: Clips, skeleton: Graph, config: ActionOptions) -> str:
    """What a checkpoint must share with the command that resumes it. Only the device may change."""
    options = {name: value for name, value in config.recorded().items() if name != "device"}
    job = [clips.sha256(), skeleton.weights.toarray().tolist(), options]
    return hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()
