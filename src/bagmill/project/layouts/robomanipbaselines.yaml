title: RoboManipBaselines
has: [measured_joint_pos, command_joint_pos, format=RmbData-*]
labels:
  task: [task_desc, demo_name, demo]
  instruction: task_desc
variants:
  - file: main.rmb.hdf5
    has: format=RmbData-Compact
    cameras:
      "{camera}": "{camera}_rgb_image.rmb.mp4"
    note: RoboManipBaselines' depth videos have a coding of their own, and are not read.
