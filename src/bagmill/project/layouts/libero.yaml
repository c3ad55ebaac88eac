title: LIBERO
like: robomimic
has: [obs/joint_states, obs/gripper_states, obs/ee_states]
path: "{task}_demo.hdf5"
labels:
  task: [/data/problem_info/language_instruction, "{task}"]
  instruction: /data/problem_info/language_instruction
  environment: /data/env_args/env_name
state:
  arm: obs/joint_states
  gripper: obs/gripper_states
action:
  command: actions
left_out:
  obs/ee_{what=pos|ori}: it repeats a half of /obs/ee_states
  robot_states: it repeats the gripper and the pose
  obs/*_depth: it holds OpenGL's depth from 0 to 1, which is no distance
flip: vertical
note: >-
  LIBERO's own script saves each observation just after its action, and its trainers take the rows as they are. So does
  this draft. To pair each observation with the action that follows, give the action `latency_s: 0.05`.
variants:
  - has: /data/macros_image_convention=opencv
    flip: none
