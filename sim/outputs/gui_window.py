"""PyBullet's window. The world moves around a car fixed at the origin, so the mouse controls the camera."""

from typing import Any, NamedTuple

from sim.episode import Episode
from sim.outputs import palette
from sim.outputs.gui_meshes import ExtrudedPart, build_car_parts, build_echo_marker_parts, build_world_parts
from sim.world.bodies import convert_heading_to_quaternion
from sim.world.bullet import pybullet

_HIDDEN_POSITION = (0, 0, -1000)


class DisplayState(NamedTuple):
    displacements: dict[int, tuple[float, float]]  # by moving obstacle's index
    pose: tuple[float, float, float]
    echoes: list[complex | None]  # the latest echo position of each sonar, as east + north * 1j
    caption: str
    colour: str


class GuiWindow:
    def __init__(self, episode: Episode) -> None:
        self._client_id = pybullet.connect(pybullet.GUI, options="--width=800 --height=600")
        car = episode.scenario.car.model
        for flag in (pybullet.COV_ENABLE_GUI, pybullet.COV_ENABLE_SHADOWS, pybullet.COV_ENABLE_RENDERING):
            self._call_pybullet("configureDebugVisualizer", flag, 0)
        self._call_pybullet("configureDebugVisualizer", rgbBackground=(0.96, 0.97, 0.98))
        self._world_bodies = [
            (self._create_body(parts), index) for index, parts in build_world_parts(episode).items()
        ]
        self._car_body = self._create_body(build_car_parts(car))
        self._echo_marker_bodies = [self._create_body(build_echo_marker_parts(car)) for _ in car.sonar_names]
        self._call_pybullet("resetDebugVisualizerCamera", 20 * car.radius, 0, -55, (0, 0, 0))
        self._call_pybullet("configureDebugVisualizer", pybullet.COV_ENABLE_RENDERING, 1)
        self._board_name = palette.format_board_name(episode.board.kind)
        self._caption_position = (car.radius, 0, 4 * car.radius)
        self._displayed_caption, self._caption_id = ("", ""), -1

    def draw_state(self, display_state: DisplayState) -> None:
        displacements, (x, y, heading), echoes, caption, colour = display_state
        self._set_body_pose(self._car_body, (0, 0, 0), heading)
        for body, index in self._world_bodies:
            east, north = displacements.get(index, (0, 0))
            self._set_body_pose(body, (east - x, north - y, 0))
        for marker_body, echo in zip(self._echo_marker_bodies, echoes, strict=True):
            self._set_body_pose(
                marker_body, _HIDDEN_POSITION if echo is None else (echo.real - x, echo.imag - y, 0)
            )
        if self._displayed_caption != (caption, colour):
            self._displayed_caption = caption, colour
            # PyBullet's font has only ASCII characters.
            text = f"{caption:.60} ({self._board_name})".encode("ascii", "replace").decode()
            self._caption_id = self._call_pybullet(
                "addUserDebugText",
                text,
                self._caption_position,
                palette.parse_hex_colour(colour),
                replaceItemUniqueId=self._caption_id,
            )

    def _create_body(self, parts: list[ExtrudedPart]) -> int:
        """Create a single body from `parts`, because each PyBullet call blocks on the window's thread."""
        visual_shapes = [
            self._call_pybullet(
                "createVisualShape",
                pybullet.GEOM_MESH,
                vertices=vertices,
                normals=normals,
                indices=list(range(len(vertices))),
                rgbaColor=(*palette.parse_hex_colour(part.colour), 1),
                specularColor=(0, 0, 0),
            )
            for part in parts
            for vertices, normals in part.build_meshes()
        ]
        origins, orientations = [(0, 0, 0)] * len(visual_shapes), [(0, 0, 0, 1)] * len(visual_shapes)
        return self._call_pybullet(
            "createMultiBody",
            basePosition=_HIDDEN_POSITION,
            linkVisualShapeIndices=visual_shapes,
            linkCollisionShapeIndices=[-1] * len(visual_shapes),
            linkMasses=[0] * len(visual_shapes),
            linkPositions=origins,
            linkOrientations=orientations,
            linkInertialFramePositions=origins,
            linkInertialFrameOrientations=orientations,
            linkParentIndices=[0] * len(visual_shapes),
            linkJointTypes=[pybullet.JOINT_FIXED] * len(visual_shapes),
            linkJointAxis=origins,
        )

    def _set_body_pose(self, body: int, position: tuple[float, ...], heading: float = 0.0) -> None:
        self._call_pybullet(
            "resetBasePositionAndOrientation", body, position, convert_heading_to_quaternion(heading)
        )

    def _call_pybullet(self, function_name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(pybullet, function_name)(*args, **kwargs, physicsClientId=self._client_id)
