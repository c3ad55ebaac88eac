title: DROID
file: trajectory*.h5
path: "{outcome=success|failure}/*/*/*"
has: [observation/robot_state/joint_positions, action/joint_position]
beside:
  about: metadata_*.json
fps: 15
labels:
  task: [current_task, about:current_task]
  instruction: [current_task, about:current_task]
  success: "{outcome}"
  scene: [scene_id, about:scene_id]
  lab: about:lab
cameras:
  wrist: recordings/MP4/{about:wrist_cam_serial}.mp4
  exterior_1: recordings/MP4/{about:ext1_cam_serial}.mp4
  exterior_2: recordings/MP4/{about:ext2_cam_serial}.mp4
  camera_{number}: recordings/MP4/{number}.mp4
state:
  arm: observation/robot_state/joint_positions
  gripper: observation/robot_state/gripper_position
action:
  arm: action/joint_position
  gripper: action/gripper_position
observations:
  "{what=cartesian_position|joint_velocities}": observation/robot_state/{what=cartesian_position|joint_velocities}
  joint_torques: observation/robot_state/motor_torques_measured
left_out:
  action/robot_state/**: it is measured again as the action is sent
  observation/robot_state/**: it is the controller's own bookkeeping
  observation/controller_info/**: it is the operator's buttons
  observation/timestamp/**: it only times the rows
  observation/camera_*/**: it is a camera's calibration
