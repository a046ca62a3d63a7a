# pytorch_lightning==2.6.6
seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 2
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: null
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: calib.designers.search.Oted
  init_args:
    settings:
      warmup_rounds: 1
      round_steps: 256
      episode_length: 200
      warmup_episode_length: 100
      buffer_size: 8192
      reward: logit
      anneal: true
      discriminator:
        sees_successor: true
        hidden:
        - 8
        penalty: 0.1
        lr: 0.001
      designer:
        actor_hidden: []
        critic_hidden:
        - 8
        actor_lr: 0.001
        critic_lr: 0.003
        full_covariance: true
        entropy_weight: 0.05
        prior_log_std: -1.0
        kl_weight: 0.5
        kl_decay: 0.5
        kl_decay_steps: 200
data:
  dataset: inputs/pendulum.npz
  simulated: null
  batch_size: 256
  batches: 3
  env: InvertedPendulum-v5
  params: gain
  init: ''
  fix: ''
  policy: inputs/balance.npz
  starts: dataset
ckpt_path: null
