title: RoboTwin (XPolicyLab)
has: [data_format_version, state, vision]
path: ["{task}/*/data/episode_{episode}.hdf5"]
labels:
  task: "{task}"
  instruction: [instructions/0, instruction]
usual_fps: 16.667  # its `frequency` is a stride in steps of 4 ms, and no rate
channels: bgr
state:
  "{side}_arm": state/{side}_arm_joint_states
  "{side}_gripper": state/{side}_ee_joint_states
action:
  "{side}_arm": action/{side}_arm_joint_states
  "{side}_gripper": action/{side}_ee_joint_states
left_out:
  vision/*/{what=shape|intrinsic_matrix|extrinsics_matrix}: it is a camera's calibration
variants:
  - has: vision/cam_head/colors=*XPL-RGB1*
    channels: rgb
