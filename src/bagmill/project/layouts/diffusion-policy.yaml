title: Diffusion Policy
has: /meta/episode_ends
arrays: data
ends: meta/episode_ends
fps: /
usual_fps: 10
left_out:
  n_contacts: it is recorded after the step, so a policy must not see it
variants:
  - file: "*.zarr"
    has: [robot_eef_pose, timestamp]
    cameras:
      camera_{number}: ../videos/{episode}/{number}.mp4
    videos_run_on: true
    state: {pose: robot_eef_pose}
    action: {pose: action}
    left_out:
      stage: it is the operator's count of stages
  - has: n_contacts
    allow: state_jump  # Push-T's state holds the block, which leaps when it is hit
