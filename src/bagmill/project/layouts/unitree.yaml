title: Unitree
file: data.json
has: [/data/0/states, /data/0/actions]
arrays: data
fps: /info/image/fps
labels:
  task: /text/goal
  instruction: /text/goal
cameras:
  colors/{camera}: colors/{frame}_{camera}.jpg
  depths/{camera}: depths/{frame}_{camera}.png
state:
  left_arm: states/left_arm/qpos
  right_arm: states/right_arm/qpos
  "{part}": states/{part}/qpos
action:
  left_arm: actions/left_arm/qpos
  right_arm: actions/right_arm/qpos
  "{part}": actions/{part}/qpos
left_out:
  sim_state/**: it is the simulator's own state
  depths/*: its depth is saved as JPEG, which keeps no distances
  audios/*: it names files of sound
