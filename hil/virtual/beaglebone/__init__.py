"""A fake BeagleBone, on which the real drivers run unchanged."""
