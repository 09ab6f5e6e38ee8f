"""`hil dry-run`: a `firmware` command on an emulated car, in a scenario's world. See docs/dry-run.md."""
