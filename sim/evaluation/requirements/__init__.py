"""Online monitors for `expect.requirements`. See docs/requirements.md."""
