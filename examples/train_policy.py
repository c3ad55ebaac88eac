"""Trains a small policy through StepDataset, and scores it on episodes that it has not seen.

pip install 'bagmill[torch]'
bagmill demo demo
python examples/train_policy.py demo/store/datasets/demo/latest
"""

import argparse
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Subset

from bagmill.training import StepDataset, TrainingError

FRAMES, HORIZON = 2, 10  # it sees two steps, and predicts the next ten actions


class Policy(nn.Module):
    """A perceptron on the joined state, with a small convolutional encoder if it is given pictures."""

    def __init__(self, item, states, actions):
        super().__init__()
        for name, values in ("state", states), ("action", actions):
            self.register_buffer(f"{name}_mean", values.mean(0))
            self.register_buffer(f"{name}_std", values.std(0).clamp(min=1e-3))
        inputs, self.eyes = item["obs"]["state"].size, None
        if "rgb" in item["obs"]:
            layers = [nn.AdaptiveAvgPool2d((24, 32)), nn.Conv2d(item["obs"]["rgb"].shape[-1], 8, 4, 4), nn.ReLU()]
            self.eyes = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * 6 * 8, 16))
            inputs += 16
        layers = [nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
        self.head = nn.Sequential(*layers, nn.Linear(128, item["action"].size))

    def forward(self, obs):
        features = [((obs["state"].float() - self.state_mean) / self.state_std).flatten(1)]
        if self.eyes:
            features.append(self.eyes(obs["rgb"][:, -1].permute(0, 3, 1, 2) / 255 - 0.5))
        return self.head(torch.cat(features, 1)).unflatten(1, (HORIZON, -1)) * self.action_std + self.action_mean


def squared_errors(predicted, batch):
    """Without the actions that only pad an episode's end."""
    return (predicted - batch["action"].float())[~batch["action_is_pad"]] ** 2


def divide(steps):
    """The set's own `valid` episodes are held out, or else every third. Neighbouring steps are too alike to split."""
    held_out = [episode.split == "valid" for episode in steps.episodes]
    if not any(held_out):
        held_out = [number % 3 == 1 for number in range(len(held_out))]
    if all(held_out) or not any(held_out):
        sys.exit(f"{sum(held_out)} of {len(held_out)} episodes are held out. Give a set with some on each side.")
    print(f"episodes: {held_out.count(False)} to train on, {held_out.count(True)} held out")
    rows = [(row, held) for each, held in zip(steps.ranges, held_out, strict=True) for row in each]
    return [row for row, held in rows if not held], [row for row, held in rows if held]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", help="a version's folder, or a format's")
    parser.add_argument("--cameras", nargs="*", default=[], help="by default it sees only numbers")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # a network this small is slower with more

    form = {"frame_stack": FRAMES, "action_horizon": HORIZON, "observations": "joined", "depth": False}
    steps = StepDataset(options.path, cameras=options.cameras, **form)
    train, held_out = divide(steps)
    [numbers] = DataLoader(Subset(StepDataset(options.path, observations="flat"), train), batch_size=len(train))
    policy = Policy(steps[0], numbers["obs"].float(), numbers["action"].float())

    optimiser = torch.optim.AdamW(policy.parameters(), lr=2e-3)
    loader = DataLoader(Subset(steps, train), batch_size=32, shuffle=True, num_workers=options.workers)
    for _ in range(options.epochs):
        for batch in loader:
            optimiser.zero_grad()
            (squared_errors(policy(batch["obs"]), batch) / policy.action_std**2).mean().backward()
            optimiser.step()

    ours, baseline = [], []
    with torch.no_grad():
        for batch in DataLoader(Subset(steps, held_out), batch_size=32, num_workers=options.workers):
            ours.append(squared_errors(policy(batch["obs"]), batch))
            baseline.append(squared_errors(policy.action_mean, batch))
    print("mean squared error of the held-out actions")
    print(f"  predict the mean: {torch.cat(baseline).mean():.5f}")
    print(f"  policy: {torch.cat(ours).mean():.5f}")


if __name__ == "__main__":
    try:
        main()
    except TrainingError as error:
        sys.exit(str(error))
