"""The HC-SR04 beam model: the nearest point in the beam that returns an echo. See docs/sensors.md."""

from math import acos, asin, cos, degrees, hypot, inf, radians, sin

from sim.world.physics import PhysicsWorld
from sim.world.spatial_index import RankedSurfaces
from sim.world.surfaces import BULGE, CORNER, MAX_RANGE, ROUGH, SHARP_TURN_RAD, SMOOTH

ECHO_LIMIT_JITTER = 6.0  # degrees; the maximum variation of `echo_limit` between pings
_NEAR_HALF_ANGLE, _FAR_HALF_ANGLE = 25.0, 15.0  # the beam's half-angle within 1 m, and beyond 1.3 m
_ECHO_LIMIT_DROP_PER_METRE = 5.0  # degrees per metre, up to 2 m
# In metres per square degree of incidence: a weak echo is detected some cycles late.
_RANGE_BIAS_PER_SQUARE_DEGREE = 0.02 / 30**2
# A face returns an echo until the foot of the perpendicular is about a wavelength past its end.
_FACE_END_MARGIN = 0.01
_MAX_MULTIPATH_DISTANCE = 1.5
_RAY_MARGIN = 0.004  # an occlusion ray ends this far before its target, outside PyBullet's margins


def compute_beam_half_angle(distance: float) -> float:
    return (
        _NEAR_HALF_ANGLE
        if distance < 1
        else max(
            _NEAR_HALF_ANGLE + (_FAR_HALF_ANGLE - _NEAR_HALF_ANGLE) * (distance - 1) / 0.3, _FAR_HALF_ANGLE
        )
    )


def compute_max_echo_angle(echo_limit: float) -> float:
    return max(echo_limit + _ECHO_LIMIT_DROP_PER_METRE + ECHO_LIMIT_JITTER, _NEAR_HALF_ANGLE)


def measure_ray_range(world: PhysicsWorld, x: float, y: float, bearing: float) -> float | None:
    """Return the distance to the first obstacle along `bearing`, or None beyond MAX_RANGE."""
    hit = world.cast_ray(x, y, sin(radians(bearing)), cos(radians(bearing)), MAX_RANGE)
    return hit.distance if hit else None


def measure_beam_range(
    world: PhysicsWorld, x: float, y: float, bearing: float, echo_limit: float
) -> float | None:
    """Return half the path length of the first echo, or None if there is no echo."""
    east, north = sin(radians(bearing)), cos(radians(bearing))
    min_range = _find_nearest_echo(
        world, world.cell.get_sector_surfaces(bearing), x, y, 0.0, 0.0, east, north, echo_limit, inf
    )
    if world.has_moving_obstacles:
        for surfaces, offset_x, offset_y in world.find_moving_obstacles(x, y, min(min_range, MAX_RANGE)):
            ranked_surfaces = [(0.0, surface) for surface in surfaces]
            min_range = _find_nearest_echo(
                world, ranked_surfaces, x, y, offset_x, offset_y, east, north, echo_limit, min_range
            )
    if min_range < inf:
        return min_range
    return (
        _measure_multipath_range(world, x, y, east, north, echo_limit)
        if world.clearance < _MAX_MULTIPATH_DISTANCE
        else None
    )


def _find_nearest_echo(
    world: PhysicsWorld,
    ranked_surfaces: RankedSurfaces,
    x: float,
    y: float,
    offset_x: float,
    offset_y: float,
    east: float,
    north: float,
    echo_limit: float,
    min_range: float,
) -> float:
    local_x, local_y = x - offset_x, y - offset_y
    for min_distance, (kind, from_x, from_y, dx, dy, length, radius, max_range) in ranked_surfaces:
        if min_distance >= min_range:
            break
        to_x, to_y, range_bias = from_x - local_x, from_y - local_y, 0.0
        if kind == SMOOTH:
            distance = to_y * dx - to_x * dy
            if not (
                0 < distance <= max_range
                and -_FACE_END_MARGIN <= -(to_x * dx + to_y * dy) <= length + _FACE_END_MARGIN
            ):
                continue
            direction_x, direction_y = -dy, dx
            incidence = _convert_cosine_to_angle(direction_x * east + direction_y * north)
            if incidence > echo_limit + _ECHO_LIMIT_DROP_PER_METRE * (1 - min(distance, 2.0)):
                continue
            range_bias = _RANGE_BIAS_PER_SQUARE_DEGREE * incidence * incidence
        elif kind == ROUGH:
            point = _find_rough_echo_point(to_x, to_y, dx, dy, length, east, north)
            if point is None or not 0 < (distance := hypot(*point)) <= max_range:
                continue
            direction_x, direction_y = point[0] / distance, point[1] / distance
        else:
            centre_distance = hypot(to_x, to_y)
            distance, axial_distance = centre_distance - radius, to_x * east + to_y * north
            if (
                axial_distance <= 0
                or not 0 < distance <= max_range
                or (kind == CORNER and to_x * dx + to_y * dy >= 0)
            ):
                continue
            if kind == BULGE and -(to_x * dx + to_y * dy) < centre_distance * cos(SHARP_TURN_RAD / 2):
                continue
            if _convert_cosine_to_angle(axial_distance / centre_distance) - degrees(
                asin(radius / centre_distance)
            ) > compute_beam_half_angle(distance):
                continue
            direction_x, direction_y = to_x / centre_distance, to_y / centre_distance
        if distance + range_bias < min_range:
            ray_length = distance - (5 * _RAY_MARGIN if kind == CORNER else _RAY_MARGIN)
            if ray_length <= world.clearance or not world.cast_ray(
                x, y, direction_x, direction_y, ray_length
            ):
                min_range = distance + range_bias
    return min_range


def _convert_cosine_to_angle(cosine: float) -> float:
    return degrees(acos(1.0 if cosine > 1 else -1.0 if cosine < -1 else cosine))


def _find_rough_echo_point(
    to_x: float, to_y: float, dx: float, dy: float, length: float, east: float, north: float
) -> tuple[float, float] | None:
    """Return the nearest point of a face inside the beam, relative to the sonar, or None."""
    normal_distance = to_y * dx - to_x * dy
    if normal_distance <= 0:
        return None
    distance = normal_distance
    for _ in range(4):  # the beam narrows with distance, so iterate with the half-angle at the last point
        half_angle = compute_beam_half_angle(distance)
        low, high, half_angle_rad = 0.0, length, radians(half_angle)
        for side in (-1, 1):
            inward_x, inward_y = (
                east * sin(half_angle_rad) + side * north * cos(half_angle_rad),
                north * sin(half_angle_rad) - side * east * cos(half_angle_rad),
            )
            start_offset, slope = to_x * inward_x + to_y * inward_y, dx * inward_x + dy * inward_y
            if slope > 0:
                low = max(low, -start_offset / slope)
            elif slope < 0:
                high = min(high, -start_offset / slope)
            elif start_offset < 0:
                return None
        if low > high:
            return None
        foot = min(max(-(to_x * dx + to_y * dy), low), high)
        point = to_x + dx * foot, to_y + dy * foot
        distance = hypot(*point)
        if half_angle - compute_beam_half_angle(distance) < 0.1:
            break
    return point


def _measure_multipath_range(
    world: PhysicsWorld, x: float, y: float, east: float, north: float, echo_limit: float
) -> float | None:
    """Return the range of an echo that reflects off a hard face and returns from a second face, or None."""
    first_hit = world.cast_ray(x, y, east, north, _MAX_MULTIPATH_DISTANCE)
    if first_hit is None or first_hit.material != "hard":
        return None
    normal_x, normal_y = first_hit.normal
    x, y = (
        x + east * first_hit.distance + normal_x * _RAY_MARGIN,
        y + north * first_hit.distance + normal_y * _RAY_MARGIN,
    )
    reflection_scale = 2 * (east * normal_x + north * normal_y)
    east, north = east - reflection_scale * normal_x, north - reflection_scale * normal_y
    second_hit = world.cast_ray(x, y, east, north, MAX_RANGE - first_hit.distance)
    if second_hit is None or second_hit.material == "soft":
        return None
    incidence = _convert_cosine_to_angle(-(east * second_hit.normal[0] + north * second_hit.normal[1]))
    has_echo = second_hit.material == "rough" or incidence < echo_limit - _ECHO_LIMIT_DROP_PER_METRE
    return first_hit.distance + second_hit.distance if has_echo else None
