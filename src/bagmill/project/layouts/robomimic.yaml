title: robomimic
groups: data/*{episode}
fps: [/data, /, /data/env_args/env_kwargs, /env_args/env_kwargs]
usual_fps: 20
labels:
  task: [/data/env_args/env_name, /env_args/env_name]
masks: mask
state:
  robot{number}_eef_pos: obs/robot{number}_eef_pos
  robot{number}_eef_quat: obs/robot{number}_eef_quat
  robot{number}_gripper_qpos: obs/robot{number}_gripper_qpos
variants:
  - has: obs/robot0_joint_pos
    state:
      robot{number}_joint_pos: obs/robot{number}_joint_pos
      robot{number}_gripper_qpos: obs/robot{number}_gripper_qpos
