# calib train fit --config policies/bc.yaml --data.dataset DATASET
model:
  class_path: BehaviourCloning
  init_args:
    beta: 0.5
    margin: 0.05
    lr: 0.005
    weight_decay: 0.2
trainer:
  max_epochs: 40
