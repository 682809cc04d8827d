"""A real Apache Hadoop on loopback, assembled from its Maven jars, for tests and benchmarks."""

from .errors import LocalHadoopError
from .installation import install
from .modes import cluster, one_jvm

__all__ = ["LocalHadoopError", "cluster", "install", "one_jvm"]
