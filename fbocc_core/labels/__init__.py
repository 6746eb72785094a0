"""Label files in the layout of Occ3D."""
