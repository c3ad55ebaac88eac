title: D4RL
has: [observations, actions, terminals]
end_flags: [terminals, timeouts]
left_out:
  metadata/**: it describes the policy that made the data
allow: state_jump  # its state holds velocities, which leap at a contact
