title: robosuite
like: robomimic
has: [/data/env, states]
lacks: obs
fps: [/data, /, /data/env_args/env_kwargs, /data/env_info]
labels:
  task: [/data/env_args/env_name, /data/env]
state:
  robot: states[1:]  # MuJoCo's time comes first
action:
  command: actions
allow: state_jump  # its state holds velocities, which leap at a contact
