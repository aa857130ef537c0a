from dataclasses import replace

import pytest
import torch
from training.picture_sets import picture_folder

from armcuda.data.folders import PictureFolder
from armcuda.data.inputs import Inputs
from armcuda.networks.backbones import backbone_graph
from armcuda.networks.supernet import Supernet
from armcuda.training.checkpoint import Checkpoint
from armcuda.training.crops import CropSource
from armcuda.training.recipes import FAST
from armcuda.training.trainer import Trainer


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Their inputs at x2 end in partial patches."""
    return picture_folder(tmp_path_factory.mktemp("photos"), 3, 203, 283)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, photos):
    """A small x2 supernet that has learned enough for its branches to differ as real ones do."""
    folder, recipe = tmp_path_factory.mktemp("run"), replace(FAST, steps=80, batch=4, patch=16)
    crops = CropSource(PictureFolder(photos, 2), recipe, Inputs(), folder)
    supernet = Supernet(backbone_graph("plain", 2, (4, 8, 12)))
    trainer = Trainer(supernet, crops, recipe, 0, torch.device("cpu"))
    for _ in range(recipe.steps):
        trainer.step()
    crops.close()
    path, weights = folder / "checkpoint.safetensors", supernet.export_weights()
    Checkpoint(supernet.graph, recipe, {}, recipe.steps, weights, {}).save(path)
    return path
