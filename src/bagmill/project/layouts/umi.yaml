title: UMI
like: diffusion-policy
has: [robot0_eef_pos, robot0_eef_rot_axis_angle, robot0_gripper_width]
usual_fps: 59.94
state:
  robot{number}_eef_pos: robot{number}_eef_pos
  robot{number}_eef_rot_axis_angle: robot{number}_eef_rot_axis_angle
  robot{number}_gripper_width: robot{number}_gripper_width
next_state: true
left_out:
  robot*_demo_end_pose: it is where the episode ends, which a policy must not see
variants:
  - has: action
    action: {command: action}
