"""Settings of the two training stages. The command line imports them, so this module avoids torch."""

from typing import NamedTuple

DEFAULT_MAX_SIDE_PX = 320
DEFAULT_STEP_COUNT = 1440
MIN_EPOCH_COUNT = 10


class ExpertSettings(NamedTuple):
    encoder: str = "timm/resnet18.a1_in1k"
    epochs: int | None = None
    batch_size: int = 8
    learning_rate: float = 0.001
    seed: int = 0

    def get_steps_per_epoch(self, frame_count: int) -> int:
        return -(-frame_count // self.batch_size)

    def get_epoch_count(self, frame_count: int) -> int:
        """Return `epochs`, or by default enough epochs for about `DEFAULT_STEP_COUNT` steps."""
        return self.epochs or max(
            MIN_EPOCH_COUNT, round(DEFAULT_STEP_COUNT / self.get_steps_per_epoch(frame_count))
        )


class MixtureSettings(NamedTuple):
    steps: int = 600
    batch_size: int = 16
    learning_rate: float = 0.003
