"""Planes that bend with the data (Duda, Hart and Stork, sections 10.13 and 10.14)."""

import warnings

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import Refused
from shoal_algorithms.projections.cloud import Cloud, Projection

MAX_PAIRWISE_ROWS = 5000

_HIDDEN = 32
_SOM_STEPS = 6000


def autoencoder(cloud: Cloud, seed: int) -> Projection:
    """Nonlinear PCA (Kramer, 1991): the two middle units of an autoencoder."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    z = cloud.z / np.sqrt(cloud.variance)
    network = MLPRegressor(
        hidden_layer_sizes=(_HIDDEN, 2, _HIDDEN),
        activation="tanh",
        solver="lbfgs",
        max_iter=300,
        tol=1e-7,
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # `explained` says how far it got
        network.fit(z, z, sample_weight=len(z) * cloud.shares)
    middle = z
    for weights, bias in zip(network.coefs_[:2], network.intercepts_[:2], strict=True):
        middle = np.tanh(middle @ weights + bias)
    return Projection(middle, explained=max(0, 1 - cloud.variance_of(z - network.predict(z))))


def kernel_components(cloud: Cloud, seed: int) -> Projection:
    """Kernel PCA (Scholkopf, Smola and Muller, 1998), with a Gaussian as wide as the data."""
    from sklearn.decomposition import KernelPCA

    kernel = KernelPCA(2, kernel="rbf", gamma=1 / cloud.variance, random_state=seed)
    return Projection(kernel.fit_transform(_few_rows(cloud)))


def classical_scaling(cloud: Cloud, seed: int) -> Projection:
    """Classical multidimensional scaling (Torgerson, 1952)."""
    from sklearn.manifold import ClassicalMDS

    return _with_stress(cloud, ClassicalMDS(2).fit_transform(_few_rows(cloud)))


def stress_scaling(cloud: Cloud, seed: int) -> Projection:
    """Metric MDS by SMACOF (de Leeuw, 1977), starting from the principal components."""
    from scipy.spatial.distance import pdist, squareform
    from sklearn.manifold import smacof

    distances, start = squareform(pdist(_few_rows(cloud))), cloud.z @ cloud.principal.T
    return _with_stress(cloud, smacof(distances, init=start, n_init=1, max_iter=100, eps=1e-5)[0])


def self_organising_map(cloud: Cloud, seed: int) -> Projection:
    """Kohonen's map (1982): each row lies at its nearest unit of a square grid."""
    from minisom import MiniSom

    n, d = cloud.z.shape
    side = int(np.clip(np.sqrt(5 * np.sqrt(n)), 3, 20))
    som = MiniSom(
        side, side, d, side / 3, random_seed=seed, sigma_decay_function="linear_decay_to_one"
    )
    som.random_weights_init(cloud.z)
    som.train(cloud.z, _SOM_STEPS, random_order=True)
    points = np.array([som.winner(row) for row in cloud.z], np.float64)
    return Projection(points, unit_distances=som.distance_map("mean").T)


def _few_rows(cloud: Cloud) -> Floats:
    if len(cloud.z) > MAX_PAIRWISE_ROWS:
        raise Refused(
            f"this method compares every pair of rows, so it takes at most {MAX_PAIRWISE_ROWS:,}; "
            "give it a sample"
        )
    return cloud.z


def _with_stress(cloud: Cloud, points: Floats) -> Projection:
    from scipy.spatial.distance import pdist

    true = pdist(cloud.z)
    stress = np.linalg.norm(pdist(points) - true) / np.linalg.norm(true)
    return Projection(points, stress=float(stress))
