"""Scoring predicted grids against labels."""
