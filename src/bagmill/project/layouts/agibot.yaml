title: AgiBot World
file: proprio_sta*.h5
path: "{task}/{episode}/*"
has: [state/joint/position, action/joint/position]
beside:
  tasks: ../../../task_info/task_{task}.json
entry: tasks:episode_id={episode}
fps: 30
labels:
  task: entry:task_name
  instruction: entry:task_name
not_labels: [task_name]
sparse:
  action/{part}/*: action/{part}/index
cameras:
  "{camera}": ../../../observations/{task}/{episode}/videos/{camera}_color.mp4
  "{sensor}": ../../../observations/{task}/{episode}/tactile/{sensor}.mp4
  "{lens}_depth": ../../../observations/{task}/{episode}/depth/{lens}_depth_{frame}.png
state:
  arms: state/joint/position
  grippers: state/effector/position
  head: state/head/position
  waist: state/waist/position
action:
  arms: action/joint/position
  grippers: action/effector/position
  head: action/head/position
  waist: action/waist/position
left_out:
  action/*/index: it only lists the rows in which a command was sent
  action/robot/velocity: it drives the base. Add it under `action` if the robot drives in this task
