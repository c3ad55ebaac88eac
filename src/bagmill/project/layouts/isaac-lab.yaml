title: Isaac Lab
like: robomimic
has: [/data/env_args, initial_state or states/articulation or processed_actions]
step_s: [/data/env_args/sim_args/dt, /data/env_args/sim_args/decimation]
state:
  "{part}joint_pos": obs/{part}joint_pos
  joint_pos: obs/joint_pos
action:
  command: actions
observations:
  last_action: obs/actions
left_out:
  states/**: it is recorded after the step, so a policy must not see it
  processed_actions: it is recorded after the step, so a policy must not see it
  initial_state/**: it only says how the scene was reset
  obs/datagen_info/**: it is Isaac Lab Mimic's annotation, which no robot measures
