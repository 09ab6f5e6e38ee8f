class Cruise:
    def __init__(self, setup, gap=0.3, failure_time=None):
        self.gap, self.failure_time, self.state = gap, failure_time, "driving"

    def step(self, frame):
        if self.failure_time is not None and frame.time >= self.failure_time:
            raise RuntimeError("injected failure")
        distance = frame.sonars.front.range
        self.state = "stopped" if distance is not None and distance < self.gap else "driving"
        self.trust = {"front": 0.25 if distance is None else 1}
        return (0, 0) if self.state == "stopped" else (0.8, 0.75)
