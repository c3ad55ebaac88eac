title: ManiSkill
groups: traj_{episode}
beside:
  about: "{stem}.json"
entry: about:episodes/episode_id={episode}
fps: ["about:", about:env_info/env_kwargs, about:env_info/env_kwargs/sim_config]
usual_fps: 20
labels:
  task: about:env_info/env_id
not_labels: [episode_id, elapsed_steps]
simulator:
  env_info: about:env_info
  episode_seed: entry:episode_seed
  reset_kwargs: entry:reset_kwargs
  control_mode: entry:control_mode
