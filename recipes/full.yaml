# The full network on nuScenes with Occ3D's labels, on eight GPUs: 16 samples a step, about 20 epochs.
# For cameras alone, set the preset to full-camera.
training:
  preset: full
  devices: 8
  batch_size: 2
  workers: 6
  crop: 0
  steps: 35000
  optimiser: adamw
  learning_rate: 0.0002
  history_from: 0.2
  checkpoint_steps: 1000
