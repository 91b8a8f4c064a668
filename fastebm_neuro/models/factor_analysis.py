"""Factor analysis of the noise that features share.

`residuals` has shape (n_scans, n_features), with 0 for a missing value. `observed_mask` is from
`split_values_and_mask`, and `scan_weights` has shape (n_scans,).
"""

import numpy as np

MAX_FACTORS = 10
N_OVERSAMPLES = 4  # extra directions in the subspace iteration
N_SUBSPACE_ITERATIONS = 3


def compute_principal_components(
    residuals: np.ndarray, observed_mask: np.ndarray, scan_weights: np.ndarray, n_components: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading variances (n_components,) and directions (n_components, n_features)."""
    weighted = residuals * np.sqrt(scan_weights)[:, None]
    weighted /= np.sqrt(scan_weights @ observed_mask + 1e-9)
    # Subspace iteration avoids an n_features x n_features matrix. It starts from the scans of
    # largest norm, so the result does not depend on the order of the features.
    rows_by_norm = np.argsort(np.vecdot(weighted, weighted))
    basis = weighted[rows_by_norm[-n_components - N_OVERSAMPLES :]].T
    for _ in range(N_SUBSPACE_ITERATIONS):
        basis = np.linalg.qr(weighted.T @ (weighted @ basis))[0]
    _, singular_values, rotation = np.linalg.svd(weighted @ basis, full_matrices=False)
    return singular_values[:n_components] ** 2, rotation[:n_components] @ basis.T


def estimate_factor_loadings(
    residuals: np.ndarray,
    observed_mask: np.ndarray,
    scan_weights: np.ndarray,
    noise_sd: np.ndarray,
    scans_per_factor: int,
) -> np.ndarray:
    """Return the loadings (n_factors, n_features) of the factors that exceed sampling noise.

    `noise_sd` is each feature's independent noise, shape (n_features,).
    """
    max_count = min(MAX_FACTORS, len(noise_sd) // 4, len(residuals) // scans_per_factor)
    variances, directions = compute_principal_components(
        residuals / noise_sd, observed_mask, scan_weights, max_count
    )
    root_aspect_ratio = np.sqrt(len(noise_sd) * (scan_weights**2).sum()) / scan_weights.sum()
    marchenko_pastur_edge = (1 + root_aspect_ratio) ** 2
    excess_variances = variances - marchenko_pastur_edge
    is_retained = excess_variances > 0.1 * marchenko_pastur_edge
    return np.sqrt(excess_variances[is_retained])[:, None] * directions[is_retained] * noise_sd


def compute_factor_scores(
    residuals: np.ndarray, precision: np.ndarray, loadings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the factors' posterior means (n_scans, n_factors) and covariances.

    `precision` is that of each value's independent noise, shape (n_scans or 1, n_features).
    The covariances have shape (len(precision), n_factors, n_factors).
    """
    n_factors, n_features = loadings.shape
    products = (loadings[:, None] * loadings).reshape(n_factors**2, n_features)
    gram = (precision @ products.T).reshape(len(precision), n_factors, n_factors)
    covariance = np.linalg.inv(gram + np.eye(n_factors, dtype=gram.dtype))
    projections = (residuals * precision) @ loadings.T
    return np.vecdot(covariance, projections[:, None]), covariance
