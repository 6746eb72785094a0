# The recipe of the bundled weights: fbocc train sim --config recipes/bundled.yaml --out out/bundled
training:
  steps: 18000
  batch_size: 4
  learning_rate: 0.0025
  backbone_rate: 0.0      # the backbone stays as ImageNet left it, so it cannot forget real images
  warmup_steps: 150
  weight_decay: 0.05
  free_weight: 0.4
  history_from: 0.85
  iou_from: 0.85
  plain_from: 0.99
  lidar_dropout: 0.08
  camera_dropout: 0.45
  turn_share: 0.35
  paste_share: 0.0        # the simulator places rare objects itself
