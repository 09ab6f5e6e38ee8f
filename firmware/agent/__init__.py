"""The agent: the server side of the bench protocol, shared by the BeagleBone and the virtual board."""
