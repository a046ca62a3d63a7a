# The OTED paper's method, with the settings of its Table 3 and without this project's refinement:
#   calib fit DATASET --config designers/oted-paper.yaml
# Where the table lists several values, one of them is taken. The paper does not give the
# settings marked "ours", and docs/oted.md explains those marked "reading".
backend: oted
max_rows: 200000
oted:
  starts: reset
  behaviour: bc
  seeds: 2  # ours; the paper chooses among 5 to 25
  selection: log_ratio
  rounds: 70  # ours
  updates: 100  # ours
  batch_size: 256
  search:
    warmup_rounds: 20  # 200,000 steps
    warmup_spread: 6  # reading
    round_steps: 10000
    warmup_episode_length: 100
    episode_length: 100  # reading
    truncate_data: true  # reading
    buffer_size: 5000000
    reward: softplus
    anneal: false
    discriminator:
      sees_successor: false
      hidden: [256, 256]
      penalty: 0.1  # ours
      lr: 0.001  # ours
    designer:
      actor_hidden: [256, 256, 256]
      critic_hidden: [256, 256]
      critic_gain: 10  # ours
      actor_lr: 0.00001
      critic_lr: 0.00003
      full_covariance: false
      entropy_weight: 0.05
      squashed_entropy: false  # reading
      prior_log_std: -3.0  # reading: log 0.05
      kl_weight: 0.5
      kl_decay: 1.0
      kl_decay_steps: 3500
  refinement:
    rounds: 0
