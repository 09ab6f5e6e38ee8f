"""The `sensors` section. docs/sensors.md compares the defaults with measurements."""

from typing import Annotated, Literal

from pydantic import Field

from sonarbench_common.schema import Number, Section, make_keyword_validator

_Gauss = Annotated[Number, Field(ge=-2, le=2)]
_Factor = Annotated[Number, Field(ge=-10, le=10)]


class SonarModel(Section):
    model: Annotated[Literal["beam", "ray"], make_keyword_validator("sonar model", "beam", "ray")] = Field(
        default="beam", description="`ray` is an ideal range finder, for comparison"
    )
    echo_limit: Annotated[Number, Field(ge=10, le=70)] = Field(
        default=25.0,
        description="The angle of incidence at which a hard wall at 1 m returns half of the echoes",
    )
    noise: Annotated[Number, Field(ge=0, le=100)] = Field(
        default=1.0, description="Multiplier of the default noise"
    )
    no_echo_pulse: Annotated[Number, Field(ge=0.024, le=3600)] = Field(
        default=0.038, description="The pulse width in seconds without an echo; 0.07 or 0.2 on clones"
    )
    height: Annotated[Number, Field(ge=0.001, le=10)] = Field(
        default=0.06, description="Of the beams above the floor; no sonar detects a lower obstacle"
    )


class CompassModel(Section):
    noise: Annotated[Number, Field(ge=0, le=100)] = Field(
        default=1.0, description="Multiplier of the default noise"
    )
    hard_iron: tuple[_Gauss, _Gauss] | None = Field(
        default=None, description="Added to the chip's X and Y, in gauss"
    )
    soft_iron: tuple[tuple[_Factor, _Factor], tuple[_Factor, _Factor]] | None = Field(
        default=None, description="A matrix that multiplies the X and Y field"
    )


class GyroSettings(Section):
    noise: Annotated[Number, Field(ge=0, le=100)] = Field(
        default=1.0, description="Multiplier of the default noise"
    )


class Sensors(Section):
    sonar: SonarModel = SonarModel()
    compass: CompassModel = CompassModel()
    gyro: GyroSettings = GyroSettings()
