"""The name under which a descriptor of several parts asks for them to be fused."""

from cbir.arrays import Floats, Vector
from cbir.metrics.base import Metric, metric
from cbir.metrics.form import Form
from cbir.metrics.rows import Rows


@metric("parts")
class Parts(Metric):
    """Each part of the vector by its own metric, fused like the terms of a method."""

    @classmethod
    def suits(cls, form: Form) -> bool:
        return bool(form.parts)

    def distances(self, query: Vector, rows: Rows) -> Floats:
        raise TypeError("fusion needs the whole collection, so `cbir.search.method` turns parts into terms")
