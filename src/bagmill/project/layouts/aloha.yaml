title: ALOHA
has: observations/qpos
usual_fps: 50
