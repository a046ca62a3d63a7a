# OTED through reset and step alone: no rollout starts from a logged state.
backend: oted
oted:
  starts: reset
