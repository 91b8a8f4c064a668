"""Project the atlas into 2D views: an outline for each region and a shading image for each view.

Run with the package installed. It overwrites views.npz and coordinates.npz in this directory.
"""

from pathlib import Path

import nibabel
import numpy as np
from nilearn.datasets import load_fsaverage, load_fsaverage_data
from scipy import ndimage, sparse

from fastebm_neuro.atlas.atlas import HEMISPHERES, SUBCORTICAL
from fastebm_neuro.atlas.desikan import load_vertex_ids
from fastebm_neuro.atlas.outlines import trace_outline

PIXELS_PER_MM = 6
SHADING_STRIDE = 3  # the shading keeps every third pixel
MARGIN_MM = 2
CORTICAL_VIEWS = ("lateral", "medial", "ventral", "dorsal")
# In drawing order: abagen's label of the left structure, and FreeSurfer's left and right ids.
SUBCORTICAL_IDS = {
    35: (10, 49),
    36: (11, 50),
    37: (12, 51),
    38: (13, 52),
    40: (17, 53),
    41: (18, 54),
    39: (26, 58),
}
ABAGEN_RIGHT_OFFSET = 41  # right label minus left label
SUBCORTICAL_ZOOM = 2
SUBCORTICAL_SIZE_MM = (190, 130)


def get_rotation(view, hemisphere):
    """Return the (3, 3) matrix from RAS to (rightward, upward, toward the viewer).

    It is right-handed, so no view is mirrored.
    """
    outward = -1 if hemisphere == "L" else 1
    # The ventral and dorsal views face the same way as the lateral view.
    cameras = {
        "lateral": ([outward, 0, 0], [0, 0, 1]),
        "medial": ([-outward, 0, 0], [0, 0, 1]),
        "ventral": ([0, 0, -1], [outward, 0, 0]),
        "dorsal": ([0, 0, 1], [-outward, 0, 0]),
    }
    toward, up = np.array(cameras[view], float)
    return np.array([np.cross(up, toward), up, toward])


def build_smoother(faces, n_vertices):
    """Return the sparse (n_vertices, n_vertices) mean over each vertex and its neighbours."""
    endpoints = (faces.ravel(), np.roll(faces, 1, axis=1).ravel())
    edges = sparse.coo_array((np.ones(faces.size), endpoints), (n_vertices, n_vertices))
    adjacency = ((edges + edges.T + sparse.eye_array(n_vertices)) > 0).astype(float)
    return sparse.diags_array(1 / adjacency.sum(1)) @ adjacency


def rasterize(points, faces):
    """Return the frontmost face's vertex indices and barycentric weights at each pixel.

    Both have shape (height, width, 3). The weights are 0 outside the brain.
    """
    width, height = np.ceil(points[:, :2].max(0) + MARGIN_MM * PIXELS_PER_MM).astype(int)
    z_buffer = np.full((height, width), -np.inf)
    vertices = np.zeros((height, width, 3), int)
    weights = np.zeros((height, width, 3))
    for face in faces:
        triangle = points[face]
        system = np.vstack([triangle[:, :2].T, np.ones(3)])
        if abs(np.linalg.det(system)) < 1e-9:
            continue
        left, bottom = triangle[:, :2].min(0).astype(int)
        right, top = triangle[:, :2].max(0).astype(int)
        y, x = np.mgrid[bottom : top + 2, left : right + 2].reshape(2, -1)
        barycentric = np.linalg.solve(system, np.vstack([x, y, np.ones(len(x))])).T
        z = barycentric @ triangle[:, 2]
        is_visible = (barycentric >= -1e-9).all(1) & (z > z_buffer[y, x])
        pixels = (y[is_visible], x[is_visible])
        z_buffer[pixels] = z[is_visible]
        vertices[pixels] = face
        weights[pixels] = barycentric[is_visible]
    return vertices, weights


def compute_shading(points, faces, smoother, sulcal_depth, vertices, weights):
    """Return the opacity of the black overlay, 0 to 255, at every SHADING_STRIDE-th pixel."""
    face_normals = np.cross(*(points[faces[:, k]] - points[faces[:, 0]] for k in (1, 2)))
    normals = np.zeros_like(points)
    np.add.at(normals, faces, face_normals[:, None])
    normals = smoother @ (normals / np.linalg.norm(normals, axis=1, keepdims=True))
    light = np.array([0, 0.35, 1]) / np.hypot(0.35, 1)
    opacity = 0.34 * (1 - (normals @ light).clip(0)) + 0.06 * sulcal_depth.clip(0, 1.5)
    image = ndimage.gaussian_filter((opacity[vertices] * weights).sum(2), 1)
    return np.round(255 * image[::SHADING_STRIDE, ::SHADING_STRIDE].clip(0, 1)).astype(np.uint8)


def trace_masks(masks):
    """Return a view's size and outline arrays, in mm, from its 2D masks by FreeSurfer id."""
    outlines = [trace_outline(mask, sigma=2, tolerance=1, min_points=60) for mask in masks.values()]
    points, codes = zip(*outlines, strict=True)
    height, width = next(iter(masks.values())).shape
    return {
        "size": np.array([width, height]) / PIXELS_PER_MM,
        "ids": np.repeat(list(masks), list(map(len, codes))),
        "points": ((np.concatenate(points) + 0.5) / PIXELS_PER_MM).astype(np.float32),
        "codes": np.concatenate(codes),
    }


def build_subcortical_view(hemisphere):
    """Return the arrays of an enlarged lateral view, with the smaller structures in front."""
    image = nibabel.load(Path(__file__).with_name("atlas-desikankilliany.nii.gz"))
    volume = np.asarray(nibabel.as_closest_canonical(image).dataobj)
    if hemisphere == "L":
        ids_by_label = {label: left for label, (left, _) in SUBCORTICAL_IDS.items()}
    else:
        ids_by_label = {
            label + ABAGEN_RIGHT_OFFSET: right for label, (_, right) in SUBCORTICAL_IDS.items()
        }
    rotation = get_rotation("lateral", hemisphere)[:2, 1:]  # from (anterior, superior)
    voxels = np.argwhere(np.isin(volume, list(ids_by_label)))[:, 1:]
    centre = (voxels.min(0) + voxels.max(0)) / 2
    size = np.array(SUBCORTICAL_SIZE_MM)
    y, x = np.mgrid[: size[1] * PIXELS_PER_MM, : size[0] * PIXELS_PER_MM]
    offsets = (np.stack([x, y], axis=2) / PIXELS_PER_MM - size / 2) / SUBCORTICAL_ZOOM
    coordinates = np.moveaxis(offsets @ rotation + centre, 2, 0)
    front_ids = np.zeros(x.shape, int)
    opacity = np.zeros(x.shape)
    for label, region_id in ids_by_label.items():
        silhouette = ndimage.gaussian_filter(1.0 * (volume == label).any(0), 1.2)
        mask = ndimage.map_coordinates(silhouette, coordinates) > 0.5
        edge_distance = ndimage.distance_transform_edt(mask) / PIXELS_PER_MM
        front_ids[mask] = region_id
        opacity[mask] = 0.25 * np.exp(-edge_distance[mask] / 3)
    masks = {region_id: front_ids == region_id for region_id in ids_by_label.values()}
    innermost = [ndimage.distance_transform_edt(mask).argmax() for mask in masks.values()]
    opacity = opacity[::SHADING_STRIDE, ::SHADING_STRIDE]
    return trace_masks(masks) | {
        "shading": np.round(255 * opacity).astype(np.uint8),
        "nearest": np.full(opacity.shape, -1, np.int16),
        "captions": np.column_stack([x.flat[innermost], y.flat[innermost]]) / PIXELS_PER_MM,
    }


def build_cortical_view(hemisphere, view):
    """Return the arrays of one view of the surface halfway between pial and inflated."""
    side = HEMISPHERES[hemisphere]
    meshes = load_fsaverage("fsaverage5")
    sulcal_depth = load_fsaverage_data("fsaverage5", data_type="sulcal").data.parts[side]
    pial = meshes["pial"].parts[side]
    coordinates = (pial.coordinates + meshes["inflated"].parts[side].coordinates) / 2
    smoother = build_smoother(pial.faces, len(coordinates))
    ids = np.unique(load_vertex_ids(hemisphere))
    membership = smoother @ (smoother @ (load_vertex_ids(hemisphere)[:, None] == ids))
    points = coordinates @ get_rotation(view, hemisphere).T
    points = (points - points.min(0) + MARGIN_MM) * PIXELS_PER_MM
    vertices, weights = rasterize(points, pial.faces)
    interpolated = sum(membership[vertices[..., k]] * weights[..., k, None] for k in range(3))
    labels = np.where(weights.any(2), ids[interpolated.argmax(2)], -1)
    nearest = np.take_along_axis(vertices, weights.argmax(2)[..., None], 2)[..., 0]
    nearest = np.where(labels < 0, -1, nearest)[::SHADING_STRIDE, ::SHADING_STRIDE]
    return trace_masks({region_id: labels == region_id for region_id in ids}) | {
        "shading": compute_shading(points, pial.faces, smoother, sulcal_depth, vertices, weights),
        "nearest": nearest.astype(np.int16),
    }


def build_coordinates():
    """Return the pial vertices of each hemisphere, and the subcortical centroids, in mm."""
    meshes = load_fsaverage("fsaverage5")["pial"].parts
    arrays = {key: meshes[side].coordinates.astype(np.float16) for key, side in HEMISPHERES.items()}
    image = nibabel.load(Path(__file__).with_name("atlas-desikankilliany.nii.gz"))
    volume = np.asarray(image.dataobj)
    labels = [label + offset for label in SUBCORTICAL_IDS for offset in (0, ABAGEN_RIGHT_OFFSET)]
    voxels = [np.argwhere(volume == label).mean(0) for label in labels]
    return arrays | {
        "subcortical": nibabel.affines.apply_affine(image.affine, voxels),
        "subcortical_ids": np.ravel(list(SUBCORTICAL_IDS.values())),
    }


def main():
    np.savez_compressed(Path(__file__).with_name("coordinates.npz"), **build_coordinates())
    arrays = {}
    for hemisphere in HEMISPHERES:
        views = {view: build_cortical_view(hemisphere, view) for view in CORTICAL_VIEWS}
        views[SUBCORTICAL] = build_subcortical_view(hemisphere)
        for view, view_arrays in views.items():
            arrays |= {f"{hemisphere}_{view}_{name}": array for name, array in view_arrays.items()}
    np.savez_compressed(Path(__file__).with_name("views.npz"), **arrays)


if __name__ == "__main__":
    main()
