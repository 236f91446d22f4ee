"""Every refit method. To add one, write its file and list its class here."""

from shoal_algorithms.batch.method import Method
from shoal_algorithms.batch.methods.auto import Auto
from shoal_algorithms.batch.methods.consensus import Consensus
from shoal_algorithms.batch.methods.dbscan import Dbscan
from shoal_algorithms.batch.methods.em import Em
from shoal_algorithms.batch.methods.fuzzy import Fuzzy
from shoal_algorithms.batch.methods.hdbscan import Hdbscan
from shoal_algorithms.batch.methods.kmeans import Kmeans
from shoal_algorithms.batch.methods.linkages import Average, Centroid, Complete
from shoal_algorithms.batch.methods.mst import Mst, Single
from shoal_algorithms.batch.methods.spectral import Spectral
from shoal_algorithms.batch.methods.transfer import Transfer
from shoal_algorithms.batch.methods.ward import Ward

METHODS: dict[str, type[Method]] = {
    method.model_fields["method"].default: method
    for method in (
        Auto,
        Em,
        Ward,
        Mst,
        Kmeans,
        Fuzzy,
        Transfer,
        Single,
        Complete,
        Average,
        Centroid,
        Dbscan,
        Hdbscan,
        Spectral,
        Consensus,
    )
}
