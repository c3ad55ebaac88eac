"""The policy of the benchmark: keypoints by a spatial softmax, and a perceptron that gives a chunk of actions."""

import numpy as np
import torch
from torch import nn

CHUNK, EXECUTED = 10, 4  # it predicts ten actions, and looks again after four
UPDATES, BATCH = 1000, 32
KEYPOINTS, WIDTH = 8, 256
STATE_NOISE = 0.05  # in standard deviations; it keeps the policy from going by the joints alone


class Keypoints(nn.Module):
    def __init__(self):
        super().__init__()
        self.maps = nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, KEYPOINTS, 1))

    def forward(self, pictures):
        maps = 10 * self.maps(pictures.permute(0, 3, 1, 2).float().div_(128).sub_(1))
        places = torch.cartesian_prod(*(torch.linspace(-1, 1, count) for count in maps.shape[2:]))
        return (maps.flatten(2).softmax(2) @ places).flatten(1)


class Policy(nn.Module):
    def __init__(self, cameras, states, actions):
        super().__init__()
        self.eyes = nn.ModuleDict({camera: Keypoints() for camera in cameras})
        self.state_mean, self.state_std = states.mean(0), states.std(0)
        self.action_mean, self.action_std = actions[:, 0].mean(0), actions[:, 0].std(0)
        inputs = states.shape[1] + 2 * KEYPOINTS * len(cameras)
        layers = [nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()]
        self.head = nn.Sequential(*layers, nn.Linear(WIDTH, actions[0].numel()))

    def forward(self, seen):
        state = (seen["state"] - self.state_mean) / self.state_std
        if self.training:
            state = state + STATE_NOISE * torch.randn_like(state)
        features = torch.cat([state, *(3 * eye(seen[camera]) for camera, eye in self.eyes.items())], 1)
        return self.head(features).unflatten(1, (CHUNK, -1)) * self.action_std + self.action_mean

    @torch.no_grad()
    def chunks(self, observations):
        return self(stacked(observations))[:, :EXECUTED].numpy()


def stacked(observations):
    return {key: torch.from_numpy(np.stack([seen[key] for seen in observations])) for key in observations[0]}


def trained(items, cameras, seed):
    """Each item is an observation under "obs", and the next CHUNK actions under "action"."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # a sharp softmax gives many, and they are slow
    torch.manual_seed(seed)
    seen = stacked([{key: item["obs"][key] for key in ("state", *cameras)} for item in items])
    actions = torch.from_numpy(np.stack([item["action"] for item in items]))
    policy = Policy(cameras, seen["state"], actions)
    optimiser = torch.optim.AdamW(policy.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=UPDATES, pct_start=0.1)
    for rows in torch.randint(len(items), (UPDATES, BATCH)):
        errors = policy({key: values[rows] for key, values in seen.items()}) - actions[rows]
        optimiser.zero_grad()
        (errors / policy.action_std).abs().mean().backward()
        optimiser.step()
        schedule.step()
    return policy.eval()
