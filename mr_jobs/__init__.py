"""The classic MapReduce algorithms as mrjob jobs that shuffle batches instead of records."""

__version__ = "0.1.0"
