#!/usr/bin/env python3
"""Loads a run's weights into the same network in PyTorch, and checks that both get the same test accuracy.

Not part of the test suite: it needs torch, numpy and safetensors, and a run that was trained on gzipped IDX files.
With --train it also trains the twin by the run's recipe, from PyTorch's own start, and prints its test accuracy.
"""

import argparse
import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from harness import REEL
from safetensors.torch import load_file
from torch import nn


class Block(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*shortcut if stride > 1 else [])

    def forward(self, x):
        return torch.relu(self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


def twin(model, dropout):
    def block(*sizes, **options):
        return [nn.Conv2d(*sizes, **options), nn.ReLU(), nn.MaxPool2d(2)]

    if model == "softmax":
        layers, features = [nn.Flatten()], 784
    elif model == "mlp":
        layers, features = [nn.Flatten(), nn.Linear(784, 100), nn.Sigmoid(), nn.Linear(100, 50), nn.Sigmoid()], 50
    elif model == "cnn":
        layers = block(1, 32, 5, padding="same") + block(32, 64, 5, padding="same")
        layers, features = [*layers, nn.Flatten(), nn.Linear(3136, 1024), nn.ReLU()], 1024
    elif model == "fast":
        layers = block(1, 16, 5) + block(16, 32, 3)
        layers, features = [*layers, nn.Flatten(), nn.Linear(800, 128), nn.ReLU()], 128
    else:
        layers = [nn.Conv2d(1, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU()]
        layers += [Block(16, 16, 1), Block(16, 32, 2), Block(32, 64, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        features = 64
    if dropout or model == "cnn":
        layers.append(nn.Dropout(dropout))
    return nn.Sequential(*layers, nn.Linear(features, 10)).to(memory_format=torch.channels_last)


def read(folder, part):
    def values(name, header):
        return torch.tensor(np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header))

    images = values(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / 255
    return images, values(f"{part}-labels-idx1-ubyte.gz", 8).long()


def accuracy(network, images, labels):
    with torch.no_grad():
        logits = torch.cat([network.eval()(batch) for batch in images.split(250)])
    return (logits.argmax(1) == labels).sum().item() / len(labels)


def train(network, images, labels, recipe):
    if recipe["init"] != "pytorch" or recipe["optimizer"] == "sgd" or recipe["schedule"] != "one-cycle":
        sys.exit("--train knows only the recipes of fast and resnet")
    kind = torch.optim.AdamW if recipe["optimizer"] == "adamw" else torch.optim.Adam
    optimizer = kind(
        network.parameters(), betas=(recipe["beta1"], recipe["beta2"]), weight_decay=recipe["weight_decay"]
    )
    batches = []
    for step in range(recipe["steps"]):
        done, warmup = (step + 0.5) / recipe["steps"], recipe["warmup"]
        optimizer.param_groups[0]["lr"] = recipe["lr"] * min(done / warmup, (1 - done) / (1 - warmup))
        batches = batches or list(torch.randperm(len(labels)).split(recipe["batch_size"]))
        rows = batches.pop(0)
        optimizer.zero_grad()
        nn.functional.cross_entropy(
            network(images[rows]), labels[rows], label_smoothing=recipe["label_smoothing"]
        ).backward()
        optimizer.step()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--train", action="store_true")
    arguments = parser.parse_args()

    def reel(*words):
        return json.loads(subprocess.check_output([REEL, *words, "--json"]))

    settings = json.loads((arguments.run / "settings.json").read_text())
    data = reel("data", "info", settings["data"])
    test = read(Path(data["path"]), "t10k")
    network = twin(settings["model"], settings["dropout"])
    network.load_state_dict(load_file(arguments.run / "model.safetensors"))
    ours, theirs = reel("eval", arguments.run, "--device", "cpu")["test_accuracy"], accuracy(network, *test)
    print(f"the run's weights: {ours:.2%} in Reel, {theirs:.2%} in PyTorch")

    if arguments.train:
        torch.manual_seed(settings["seed"])
        network = twin(settings["model"], settings["dropout"])
        train(network, *(part[data["validation"] :] for part in read(Path(data["path"]), "train")), settings)
        print(f"trained in PyTorch: {accuracy(network, *test):.2%}")
    return int(abs(ours - theirs) * len(test[1]) > 1.5)  # rounding may tip one image


if __name__ == "__main__":
    sys.exit(main())
