"""Read an RLDS dataset with tensorflow-datasets. Output: see step_dump.py.

DATASET_DIR is the version directory (NAME/1.0.0). Episodes are numbered as they
are stored: split by split, shard by shard. Episode fields repeat on each step
as extra/episode/<name>, and the split's name as extra/split.
"""

import step_dump

OPTIONS = {
    "--split": {"action": "append", "help": "default: every split"},
    "--state-key": {"default": "observation/state"},
    "--task-key": {"default": "language_instruction"},
}


def read(args, dump):
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # no look-ups in the public bucket; there is no public switch
    builder = tfds.builder_from_directory(str(args.dataset))
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)

    def is_picture(key):
        feature = builder.info.features["steps"]
        for part in key.split("/"):
            feature = feature[part]
        return isinstance(feature, tfds.features.Image)

    episode, counts = 0, {}
    for split in args.split or list(builder.info.splits):
        counts[split] = 0
        for record in builder.as_dataset(split=split, shuffle_files=False, read_config=in_order):
            flags = []
            for frame, step in enumerate(record.pop("steps")):
                flags.append((bool(step["is_first"]), bool(step["is_last"])))
                if not dump.step(episode, frame):
                    continue
                step, images, depth = step_dump.flatten(step), {}, {}
                for key in [key for key in step if is_picture(key)]:
                    name, pixels = key.removeprefix("observation/"), step.pop(key).numpy()
                    if pixels.shape[-1] == 1:
                        depth[name] = pixels[..., 0]
                    else:
                        images[name] = pixels
                state, action, task = step.pop(args.state_key, None), step.pop("action"), step.pop(args.task_key, "")
                extra = {**step, "episode": record, "split": split}
                dump.add(episode, frame, state=state, action=action, task=task, images=images, depth=depth, extra=extra)
            if not flags or flags != [(i == 0, i == len(flags) - 1) for i in range(len(flags))]:
                raise ValueError(f"episode {episode}: is_first and is_last do not mark its two ends")
            episode += 1
            counts[split] += 1
    return {"name": builder.name, "version": str(builder.version), "splits": counts}


if __name__ == "__main__":
    step_dump.run(read, "tensorflow-datasets", OPTIONS)
