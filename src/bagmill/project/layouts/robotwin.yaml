title: RoboTwin
path: ["{task}/*/data/episode{episode}.hdf5"]
has: joint_action
beside:
  said: ../instructions/{stem}.json
labels:
  task: "{task}"
  instruction: said:seen/0
usual_fps: 16.667  # every 15th step of a simulation at 250 Hz
channels: bgr
state:
  "{side=left|right}_arm": joint_action/{side=left|right}_arm
  "{side=left|right}_gripper": joint_action/{side=left|right}_gripper
next_state: true
left_out:
  joint_action/vector: it repeats the arms and grippers
  endpose/*_gripper: it repeats a gripper
  observation/*/{what=intrinsic_cv|extrinsic_cv|cam2world_gl}: it is a camera's calibration
variants:
  - has: observation/head_camera/rgb=*XPL-RGB1*
    channels: rgb
