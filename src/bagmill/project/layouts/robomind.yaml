title: RoboMIND
has: [puppet, master]
path:
  - h5_{embodiment}/{task}/{outcome=success|failure|failed}_episodes/{split=train|val}/*/data/*
  - h5_{embodiment}/{task}/{outcome=success|failure|failed}_episodes/*/data/*
  - "{task}/{outcome=success|failure|failed}_episodes/{split=train|val}/*/data/*"
labels:
  task: "{task}"
  instruction: language_raw
  success: "{outcome}"
  masks: "{split}"
  embodiment: "{embodiment}"
usual_fps: 30
state:
  arm: puppet/joint_position
  "{side}_arm": puppet/joint_position_{side}
action:
  arm: master/joint_position
  "{side}_arm": master/joint_position_{side}
left_out:
  master/*: it is the leader's, and so tells the action
  language_*: it is the instruction, or a model's encoding of it
# Only the Franka and UR stations saved their JPEGs in the usual order of colours.
variants:
  - {has: "{embodiment}=franka*", channels: rgb}
  - {has: "{embodiment}=ur*", channels: rgb}
  - {has: puppet/joint_position_left, channels: bgr}
  - {has: "{embodiment}=tien*", channels: bgr}
  - has: ["{embodiment}=tien*", puppet/end_effector, master/end_effector]
    channels: bgr
    state: {arms: puppet/joint_position, hands: puppet/end_effector}
    action: {arms: master/joint_position, hands: master/end_effector}
