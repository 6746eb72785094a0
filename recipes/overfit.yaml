# Learns a few frames by heart, to show that nothing in the model or the losses is broken.
grid:
  range: 25.6
training:
  steps: 600
  batch_size: 2
  augment: false
  crop: 0
  backbone_rate: 0.0
  learning_rate: 0.005
  history_from: 1.0
  iou_from: 0.3
  workers: 0
