dataset:
- /RELEASED/datasets/arm-sample.csv
model: /RELEASED/datasets/arm.xml
columns: {}
rate: null
time_unit: s
degrees: null
drive: model
kp: []
kd: []
base: auto
env: null
backend: auto
params:
- armature:*
- damping:*
- frictionloss:*
- offset:*
- delay
init: {}
fix: {}
bounds: {}
allowed: {}
tie: []
engine: auto
seed: 0
threads: 0
device: cpu
policy: null
max_rows: 100000
replay:
  windows: 4000
  horizon: 1
oted:
  starts: dataset
  behaviour: bc
  behaviour_updates: 8000
  seeds: 2
  selection: log_ratio
  rounds: 24
  updates: 60
  batch_size: 256
  search:
    warmup_rounds: 2
    round_steps: 4096
    episode_length: 200
    warmup_episode_length: 100
    buffer_size: 8192
    reward: logit
    anneal: true
    discriminator:
      sees_successor: true
      hidden:
      - 128
      - 128
      penalty: 0.1
      lr: 0.001
    designer:
      actor_hidden: []
      critic_hidden:
      - 64
      - 64
      actor_lr: 0.001
      critic_lr: 0.003
      full_covariance: true
      entropy_weight: 0.05
      prior_log_std: -1.0
      kl_weight: 0.5
      kl_decay: 0.5
      kl_decay_steps: 200
  refinement:
    rounds: 40
    tolerance: 0.01
    round_steps: 16000
    updates: 250
    batch_size: 512
    hidden:
    - 192
    - 192
    - 192
    lr: 0.003
garat:
  starts: dataset
  rounds: 50
  round_steps: 4096
  hidden:
  - 64
  - 64
  noise: 0.3
  lr: 0.001
  discount: 0.0
  epochs: 4
  clip: 0.2
  entropy_weight: 0.0
  discriminator_hidden:
  - 64
  - 64
  - 64
  discriminator_updates: 60
  discriminator_lr: 0.003
  penalty: 0.1
  refinement_rounds: 30
gat:
  starts: dataset
  steps: 100000
  noise: 0.5
  hidden:
  - 128
  - 128
  - 128
  updates: 6000
  alphas:
  - 0.1
  - 0.25
  - 0.5
  - 0.75
  - 0.9
  - 1.0
