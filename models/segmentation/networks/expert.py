"""One modality's segmentation network: a ResNet-18 encoder and a light feature-pyramid decoder."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

OUTPUT_STRIDE = 4  # class scores come out at a quarter of the image's width and height
STAGE_WIDTHS = (64, 128, 256, 512)
SUMMARY_SIZE = 2 * sum(STAGE_WIDTHS[:3])
DECODER_WIDTH = 64
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Block(nn.Module):
    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        stride = output_channels // input_channels
        self.conv1 = nn.Conv2d(input_channels, output_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(output_channels)
        self.conv2 = nn.Conv2d(output_channels, output_channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(output_channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend(
                [
                    nn.Conv2d(input_channels, output_channels, 1, stride, bias=False),
                    nn.BatchNorm2d(output_channels),
                ]
            )

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (residual + self.downsample(features)).relu_()


class Encoder(nn.Module):
    """ResNet-18, with the tensor names that timm's and torchvision's weights use."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(input_channels, output_channels), Block(output_channels, output_channels))
            for input_channels, output_channels in zip((64, *STAGE_WIDTHS), STAGE_WIDTHS, strict=False)
        )

    def get_early_layers(self) -> nn.Module:
        return nn.ModuleList([self.conv1, self.bn1, self.layer1])

    def forward(self, images: Tensor) -> list[Tensor]:
        features = functional.max_pool2d(self.bn1(self.conv1(images)), 3, 2, 1).relu_()
        return [features := layer(features) for layer in (self.layer1, self.layer2, self.layer3, self.layer4)]


class Decoder(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(_build_convolution(width, 1) for width in STAGE_WIDTHS)
        self.blend = nn.ModuleList(_build_convolution(DECODER_WIDTH, 3) for _ in STAGE_WIDTHS[1:])
        self.classify = nn.Conv2d(DECODER_WIDTH, class_count, 1)

    def forward(self, stages: list[Tensor]) -> Tensor:
        features = self.lateral[-1](stages[-1])
        for level in reversed(range(len(self.blend))):
            finer = self.lateral[level](stages[level])
            features = self.blend[level](finer + functional.interpolate(features, finer.shape[2:]))
        return self.classify(features)


class Expert(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.decoder = Decoder(class_count)

    def move_to_device(self, device: torch.device) -> "Expert":
        """Move to `device` in channels-last format, which the fast convolution kernels require."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images))

    def compute_outputs(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class log probabilities at each position, and the encoder summary for the gate.

        The summary is each channel's spatial mean and standard deviation, so it is independent of position.
        """
        stages = self.encoder(images)
        summary = []
        for stage in stages[:3]:
            features = stage.float()
            mean = features.mean((2, 3))
            summary += [mean, (features.square().mean((2, 3)) - mean.square()).clamp_min(0).sqrt()]
        return self.decoder(stages).float().log_softmax(1), torch.cat(summary, 1)


def make_input_tensor(images: np.ndarray, device: torch.device) -> Tensor:
    """Apply ImageNet normalization to 8-bit `images` (count, height, width, 1 or 3 channels)."""
    scaled = torch.tensor(images, device=device) / 255 - torch.tensor(IMAGENET_MEAN, device=device)
    return (scaled / torch.tensor(IMAGENET_STD, device=device)).permute(0, 3, 1, 2)


def _build_convolution(input_channels: int, kernel_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(input_channels, DECODER_WIDTH, kernel_size, padding=kernel_size // 2, bias=False),
        nn.BatchNorm2d(DECODER_WIDTH),
        nn.ReLU(inplace=True),
    )
