# calib train fit --config policies/bc.yaml --data.dataset DATASET
model:
  class_path: BehaviourCloning
  init_args:
    beta: 0.5
trainer:
  max_epochs: 40
