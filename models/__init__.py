"""Controllers, sensor fusion networks and segmentation networks."""
