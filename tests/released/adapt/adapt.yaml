policy: /RELEASED/inputs/balance.npz
target: null
set:
  gain: 0.6
transitions: 300
backend: garat
env: InvertedPendulum-v5
seed: 0
threads: 0
garat:
  rounds: 2
  round_steps: 256
  discriminator_updates: 2
  refinement_rounds: 4
  hidden:
  - 8
  discriminator_hidden:
  - 8
algo: ppo
steps: 1
