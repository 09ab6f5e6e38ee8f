"""Everything that runs on the BeagleBone."""
