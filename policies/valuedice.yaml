# calib train fit --config policies/valuedice.yaml --data.dataset DATASET
# The module's defaults are the published ones.
model:
  class_path: ValueDice
trainer:
  max_epochs: 250
