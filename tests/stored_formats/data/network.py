import torch


class Flat(torch.nn.Linear):
    def __init__(self, shapes, outputs):
        super().__init__(sum(channels * samples for channels, samples in shapes.values()), outputs)

    def forward(self, sensors):
        return super().forward(torch.cat([sensor.flatten(1) for sensor in sensors], 1))
