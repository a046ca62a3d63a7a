# Records the sample: calib collect --config datasets/hopper-sample.yaml --out FILE
env: Hopper-v5
steps: 1500
set:
  friction: 1.3
  gain: 0.8
  gravity: -7.5
seed: 0
