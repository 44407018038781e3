"""Spark, with the catalogs that the manual gives it."""

from harness import manual
from peers.scenario import ReferenceSpark


class ManualSpark(ReferenceSpark):
    """A session of its own in the JVM of the `spark` fixture, which reaches tables only through Sinter."""

    def __init__(self, spark, sinter):
        super().__init__(spark.newSession())
        for name, value in manual.properties(manual.blocks("Spark", sinter)[0]).items():
            self.session.conf.set(name, value)

    def table(self, catalog):
        return f"{catalog}.db.t"
