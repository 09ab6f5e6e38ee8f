"""The part of the pytest plug-in that uses a board. `sonarbench_pytest` imports it on demand.

Loading this package as a plug-in, with `-p hil.plugin` or `pytest_plugins`, loads that entry point.
"""

pytest_plugins = ["sonarbench_pytest"]
