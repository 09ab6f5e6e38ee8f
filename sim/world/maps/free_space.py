"""A map's free cells as polygons. Coordinates are in cells."""

import numpy as np
import shapely
from shapely.affinity import translate

from sim.world.maps.contours import Contour, trace_contours
from sim.world.maps.line_fitting import fit_polygon

_MAX_PROTRUSION = 0.03  # metres of a solid cell outside the walls; no car's radius is smaller
_MAX_SMOOTHED_RESOLUTION = 0.1  # metres; a larger cell is an obstacle in itself, and not a wall's stair step
_SIMPLIFY_TOLERANCE_CELLS = 1e-4


def build_free_space(free_mask: np.ndarray, resolution: float) -> shapely.Geometry:
    """Return the free space of `free_mask`: bottom row first, `resolution` metres per cell, solid outside."""
    rows, columns = np.flatnonzero(free_mask.any(axis=1)), np.flatnonzero(free_mask.any(axis=0))
    solid_mask = np.pad(
        ~free_mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1, constant_values=True
    )
    contours = list(trace_contours(solid_mask))
    max_protrusion = _MAX_PROTRUSION / resolution
    is_smoothed = round(resolution, 2) <= _MAX_SMOOTHED_RESOLUTION
    polygons = [
        fit_polygon(contour, max_protrusion) if is_smoothed else shapely.Polygon(contour.start_points)
        for contour in contours
    ]
    outlines = repair_polygons(polygons)
    # Contours nest: one inside an even number of others encloses free space.
    exact_polygons = [shapely.Polygon(contour.midpoints) for contour in contours]
    probes = shapely.STRtree(shapely.points([contour.midpoints[0] for contour in contours]))
    depths = np.bincount(probes.query(exact_polygons, "contains")[1], minlength=len(contours))
    free_space = shapely.Polygon()
    for depth in range(depths.max() + 1):
        layer = shapely.union_all(outlines[depths == depth])
        free_space = free_space.difference(layer) if depth % 2 else free_space.union(layer)
    if is_smoothed:
        exposed = _find_exposed_cells(solid_mask, contours, free_space, max_protrusion).astype(int)
        x, y = np.reshape(sorted(set(map(tuple, exposed.tolist()))), (-1, 2)).T
        cells = shapely.box(x, y, x + 1, y + 1)
        free_space = free_space.difference(shapely.disjoint_subset_union_all(cells))
    return translate(free_space.simplify(_SIMPLIFY_TOLERANCE_CELLS), columns[0] - 1, rows[0] - 1)


def repair_polygons(polygons: list[shapely.Geometry]) -> np.ndarray:
    """Return valid versions of `polygons`. A repair is slow even for a valid one, so those are skipped."""
    repaired = np.array(polygons)
    is_invalid = ~shapely.is_valid(repaired)
    repaired[is_invalid] = shapely.make_valid(repaired[is_invalid], method="structure", keep_collapsed=False)
    return repaired


def _find_exposed_cells(
    solid_mask: np.ndarray, contours: list[Contour], free_space: shapely.Geometry, max_protrusion_cells: float
) -> np.ndarray:
    """Return the centres of the solid cells that line fitting left in `free_space`, with duplicates.

    A cell is exposed if a corner is more than `max_protrusion_cells` inside `free_space`, or if `free_space`
    intersects the line from its centre to the next cell's along the contour, as at a dropped cell or a gap.
    """
    centres = [contour.solid_centres for contour in contours]
    current = np.concatenate(centres)
    previous = np.concatenate([part for ring in centres for part in (ring[-1:], ring[:-1])])
    corners = np.concatenate([contour.start_points for contour in contours])
    # Between diagonal cells the line passes through the third solid cell at that corner, if there is one.
    waypoints = current
    for candidate in (np.stack([a[:, 0], b[:, 1]], 1) for a, b in ((current, previous), (previous, current))):
        column, row = candidate.astype(int).T
        waypoints = np.where(solid_mask[row, column, None], candidate, waypoints)
    walls = free_space.boundary
    shapely.prepare([free_space, walls])
    links = np.stack([previous, waypoints, current], axis=1)
    links = links[shapely.intersects(free_space, shapely.linestrings(links))]
    is_protruding = shapely.contains_xy(free_space, *corners.T)
    is_protruding[is_protruding] = ~shapely.dwithin(
        walls, shapely.points(corners[is_protruding]), max_protrusion_cells
    )
    return np.concatenate([links.reshape(-1, 2), current[is_protruding]])
