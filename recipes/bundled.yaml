# The recipe of the bundled weights: fbocc train sim --config recipes/bundled.yaml --out out/bundled
training:
  steps: 4000
  backbone_rate: 0.0      # ImageNet's features carry over to real images better than tuned ones
  warmup_steps: 150
  lidar_dropout: 0.06
  camera_dropout: 0.2
  turn_share: 0.25
  paste_share: 0.0        # the simulator places rare objects itself
