"""Planning and executing many cases of one scenario, for `sweep`, `falsify`, `shrink` and `record`."""
