# A few minutes of the full network on a CPU, to see that the data and the loss are sound.
training:
  preset: full
  steps: 40
  batch_size: 1
  crop: 64
  workers: 0
  optimiser: adamw
  learning_rate: 0.001
  backbone_rate: 0.01
  history_from: 0.9
  iou_from: 1.0
  plain_from: 1.0
