# The OTED paper's method, with the settings of its Table 3 and without this project's refinement:
#   calib fit DATASET --config designers/oted-paper.yaml
# Where the table lists several values, one of them is taken. The paper does not give the
# settings marked "ours". They make a fit last about ten minutes.
backend: oted
oted:
  starts: reset
  seeds: 1  # ours; the paper chooses among 5 to 25
  selection: log_ratio
  rounds: 70  # ours
  updates: 400  # ours
  batch_size: 256
  search:
    warmup_rounds: 20  # 200,000 steps
    round_steps: 10000
    warmup_episode_length: 100
    episode_length: 1000
    buffer_size: 5000000
    reward: softplus
    anneal: false
    discriminator:
      sees_successor: false
      hidden: [256, 256]
      penalty: 10.0  # that of Gulrajani et al., whom the paper follows
      lr: 0.001  # ours
    designer:
      actor_hidden: [256, 256, 256]
      critic_hidden: [256, 256]
      actor_lr: 0.00003
      critic_lr: 0.00003
      full_covariance: false
      entropy_weight: 0.05
      prior_log_std: 0.1
      kl_weight: 0.1
      kl_decay: 0.95
      kl_decay_steps: 3500
  refinement:
    rounds: 0
