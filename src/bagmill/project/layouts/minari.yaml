title: Minari
file: main_data.hdf5
groups: episode_{episode}
has: [terminations, truncations]
beside:
  about: metadata.json
labels:
  task: [about:env_spec/id, /env_spec/id, about:dataset_id, /dataset_id]
  dataset_id: [about:dataset_id, /dataset_id]
channels: rgb
state:
  robot: observations/observation
allow: state_jump  # its state holds velocities, which leap at a contact
