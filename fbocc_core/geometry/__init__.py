"""Grids, rigid transforms and lenses."""
