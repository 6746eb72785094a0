# The recipe of the bundled weights: fbocc train sim --config recipes/bundled.yaml --out out/bundled
training:
  steps: 12000
  batch_size: 3
  backbone_rate: 0.0      # the backbone stays as ImageNet left it, so it cannot forget real images
  warmup_steps: 150
  weight_decay: 0.05
  history_from: 0.8
  iou_from: 0.85
  plain_from: 0.985
  lidar_dropout: 0.05
  camera_dropout: 0.35
  turn_share: 0.35
  paste_share: 0.0        # the simulator places rare objects itself
