title: RoboCasa
like: robomimic
has: [obs/robot0_base_to_eef_pos, obs/robot0_base_pos, ep_meta]
state:
  base_pos: obs/robot0_base_pos
  base_quat: obs/robot0_base_quat
  eef_pos: obs/robot0_base_to_eef_pos
  eef_quat: obs/robot0_base_to_eef_quat
  gripper: obs/robot0_gripper_qpos
action:
  command: actions
left_out:
  obs/object: it is the simulator's knowledge of the objects, whose size differs between kitchens
