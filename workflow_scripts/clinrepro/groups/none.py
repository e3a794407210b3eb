"""No grouping: each code is a condition."""

from clinrepro.groups.code_map import CodeMap
from clinrepro.jobs import Job


def build(job: Job) -> CodeMap:
    return CodeMap(is_identity=True)
