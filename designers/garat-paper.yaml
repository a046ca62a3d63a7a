# The settings of the GARAT authors' launch script for InvertedPendulum, as far as they carry over.
backend: garat
garat:
  starts: reset
  rounds: 50
  round_steps: 5000
  lr: 0.0003
  discount: 0.99
  epochs: 1
  clip: 0.1
  entropy_weight: 0.01
  discriminator_hidden: [64, 64, 64]
  discriminator_updates: 2
  discriminator_lr: 0.003
  penalty: 10
  refinement_rounds: 0
