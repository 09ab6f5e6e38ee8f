"""The `world` section."""

from abc import abstractmethod
from math import dist
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from hal.errors import InvalidValueError
from sim.scenario.field_types import (
    MAX_MOVING_OBSTACLES,
    MAX_OBSTACLES,
    Bearing,
    Length,
    NonNegativeNumber,
    ObstacleTuple,
    Point,
    Route,
    ensure_list,
)
from sim.scenario.requirements import Zones
from sonarbench_common.schema import (
    Flag,
    Number,
    Section,
    StrictInteger,
    make_keyword_validator,
    make_shorthand_validator,
)

Material = Annotated[
    Literal["hard", "rough", "soft"], make_keyword_validator("material", "hard", "rough", "soft")
]
Shape = Annotated[Literal["box", "post", "wall"], make_keyword_validator("shape", "box", "post", "wall")]
_Speed = Annotated[Number, Field(ge=-10, le=10)]


class Obstacle(Section):
    material: Material = "hard"
    height: Length | None = Field(
        default=None, description="No sonar detects an obstacle that is lower than `sensors.sonar.height`"
    )
    velocity: tuple[_Speed, _Speed] = (0.0, 0.0)
    path: Route = Field(
        default=(), description="The points that the centre visits before it returns, in a loop"
    )
    speed: Annotated[_Speed, Field(ge=0)] = Field(default=0.5, description="Along `path`")
    yields: Flag = Field(default=False, description="Whether it waits while the car is in its way")

    @model_validator(mode="after")
    def _validate_motion(self) -> Self:
        if self.path and any(self.velocity):
            raise InvalidValueError("an obstacle has `path` or `velocity`, not both", ("velocity",))
        if self.path and all(dist(point, self.centre) < 0.001 for point in self.path):
            raise InvalidValueError(
                "`path` needs a point at least 0.001 m from the start position", ("path",)
            )
        if "speed" in self.model_fields_set and not self.path:
            raise InvalidValueError("`speed` needs `path`; for a straight line, use `velocity`", ("speed",))
        if self.yields and not (self.path or "velocity" in self.model_fields_set):
            raise InvalidValueError("`yields` needs `path` or `velocity`", ("yields",))
        return self

    @property
    @abstractmethod
    def centre(self) -> Point: ...

    @property
    def is_moving(self) -> bool:
        return self.speed > 0 if self.path else any(self.velocity)

    def is_lower_than(self, height: float) -> bool:
        return self.height is not None and self.height < height


class Wall(Obstacle):
    start: Point = Field(alias="from")
    end: Point = Field(alias="to")
    thickness: Length = 0.01

    @model_validator(mode="after")
    def _validate_length(self) -> Self:
        if max(abs(a - b) for a, b in zip(self.start, self.end, strict=True)) < 0.001:
            raise InvalidValueError("`from` and `to` must differ by at least 0.001 m", ("to",))
        return self

    @property
    def centre(self) -> Point:
        return (self.start[0] + self.end[0]) / 2, (self.start[1] + self.end[1]) / 2


class _CentredObstacle(Obstacle):
    at: Point

    @property
    def centre(self) -> Point:
        return self.at


class Box(_CentredObstacle):
    size: tuple[Length, Length] = (0.4, 0.4)
    heading: Bearing = 0.0


class Post(_CentredObstacle):
    radius: Length = 0.05


class ClutterHeights(Section):
    box: Length | None = None
    post: Length | None = None
    wall: Length | None = None


def _expand_height_shorthand(value: Any) -> Any:
    is_expanded = isinstance(value, dict | ClutterHeights)
    return value if is_expanded else dict.fromkeys(ClutterHeights.model_fields, value)


class Clutter(Section):
    """Obstacles scattered at random between the car and its goal."""

    count: Annotated[StrictInteger, Field(ge=0, le=MAX_OBSTACLES)] = 12
    gap: Annotated[NonNegativeNumber, Field(le=100)] = Field(
        default=0.55, description="The minimum distance between obstacles"
    )
    scale: Annotated[Number, Field(ge=0.1, le=100)] = Field(
        default=1.0, description="Multiplies sizes, area and gap"
    )
    size: tuple[Length, Length] | None = Field(
        default=None, description="The area's size across and along the goal's heading"
    )
    shapes: Annotated[
        tuple[Shape, ...], Field(min_length=1), make_shorthand_validator(ensure_list, Shape | list[Shape])
    ] = (
        "box",
        "post",
        "wall",
    )
    material: Annotated[
        tuple[Material, ...],
        Field(min_length=1),
        make_shorthand_validator(ensure_list, Material | list[Material]),
    ] = Field(default=("hard",), description="One material, or a list whose items are used in turn")
    height: Annotated[
        ClutterHeights, make_shorthand_validator(_expand_height_shorthand, ClutterHeights | float)
    ] = Field(default=ClutterHeights(), description="One height, or a height for each shape")
    seed: StrictInteger | None = Field(default=None, description="Defaults to the scenario's seed")


def _expand_clutter_shorthand(value: Any) -> Any:
    return value if isinstance(value, dict | Clutter) else {"count": value}


class World(Section):
    temperature: Annotated[Number, Field(ge=-60, le=80)] = Field(default=20.0, description="°C")
    walls: ObstacleTuple[Wall] = ()
    boxes: ObstacleTuple[Box] = ()
    posts: ObstacleTuple[Post] = ()
    clutter: Annotated[Clutter | None, make_shorthand_validator(_expand_clutter_shorthand, Clutter | int)] = (
        None
    )
    zones: Zones = Field(default={}, description="Named polygons, for `zone.NAME` in a requirement")
    map: str | None = Field(default=None, description="A ROS map_server file, relative to this file")
    physics_step: Annotated[Number, Field(ge=0.0001, le=0.03)] | None = Field(
        default=None, description="The maximum time step; by default derived from the speeds in the world"
    )

    @property
    def obstacles(self) -> tuple[Wall | Box | Post, ...]:
        return *self.walls, *self.boxes, *self.posts

    @model_validator(mode="after")
    def _validate_obstacle_counts(self) -> Self:
        if len(self.obstacles) + (self.clutter.count if self.clutter else 0) > MAX_OBSTACLES:
            raise InvalidValueError(f"more than the limit of {MAX_OBSTACLES:,} obstacles")
        if sum(obstacle.is_moving for obstacle in self.obstacles) > MAX_MOVING_OBSTACLES:
            raise InvalidValueError(f"more than the limit of {MAX_MOVING_OBSTACLES} moving obstacles")
        return self
