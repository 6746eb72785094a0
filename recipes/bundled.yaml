# The first run of the bundled weights. bundled.py does it and the later ones.
training:
  steps: 26000
  batch_size: 4
  learning_rate: 0.0025
  backbone_rate: 0.0      # the backbone stays as ImageNet left it, so it cannot forget real images
  warmup_steps: 150
  weight_decay: 0.05
  ema_decay: 0.998
  history_from: 0.9
  iou_from: 0.9
  plain_from: 0.99
  lidar_dropout: 0.08
  camera_dropout: 0.5
  misleading_share: 0.25
  turn_share: 0.35
  paste_share: 0.0        # the simulator places rare objects itself
