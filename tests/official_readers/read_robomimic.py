"""Read a robomimic file with robomimic's SequenceDataset. Output: see step_dump.py.

DATASET_DIR is the .hdf5 file, or a directory that holds exactly one. The task
is "lang" in a demo's ep_meta attribute. robomimic's training configuration, not
the file, says which keys are pictures: here, those with three axes per step.
"""

import json

import step_dump

OPTIONS = {"--state-key": {"default": "state"}, "--mask": {"help": "a name under mask/, such as train"}}


def read(args, dump):
    from robomimic.utils import file_utils, obs_utils
    from robomimic.utils.dataset import SequenceDataset

    (path,) = sorted(args.dataset.glob("*.hdf5")) if args.dataset.is_dir() else [args.dataset]

    def load(keys, next_obs):
        return SequenceDataset(
            str(path), keys, ["actions", "rewards", "dones"], filter_by_attribute=args.mask, load_next_obs=next_obs
        )

    probe = load([], False)
    first = probe.hdf5_file["data"][probe.demos[0]]
    shapes = {key: value.shape[1:] for key, value in first["obs"].items()}
    kinds = {"rgb": [], "depth": [], "low_dim": []}
    for key, shape in shapes.items():
        kinds["low_dim" if len(shape) != 3 else "rgb" if shape[2] == 3 else "depth"].append(key)
    obs_utils.initialize_obs_utils_with_obs_specs({"obs": kinds})

    dataset = load(list(shapes), "next_obs" in first)
    position = 0
    for demo in dataset.demos:
        attrs = dataset.hdf5_file["data"][demo].attrs
        episode, task = int(demo.removeprefix("demo_")), json.loads(attrs.get("ep_meta", "{}")).get("lang", "")
        for frame in range(attrs["num_samples"]):
            row, position = position, position + 1
            if not dump.step(episode, frame):
                continue
            item = {key: value[0] for key, value in step_dump.flatten(dataset[row]).items()}
            for key in kinds["rgb"] + kinds["depth"]:
                item.pop(f"next_obs/{key}", None)
            images = {key: item.pop(f"obs/{key}") for key in kinds["rgb"]}
            depth = {key: item.pop(f"obs/{key}")[..., 0] for key in kinds["depth"]}
            state, action = item.pop(f"obs/{args.state_key}", None), item.pop("actions")
            dump.add(episode, frame, state=state, action=action, task=task, images=images, depth=depth, extra=item)
    return {
        "env_name": file_utils.get_env_metadata_from_dataset(str(path))["env_name"],
        "action_size": file_utils.get_shape_metadata_from_dataset(str(path))["ac_dim"],
        "masks": sorted(dataset.hdf5_file.get("mask", [])),
    }


if __name__ == "__main__":
    step_dump.run(read, "robomimic", OPTIONS)
