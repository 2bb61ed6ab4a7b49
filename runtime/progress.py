"""How a run tells its host what it is doing."""


class SamplingNotice(UserWarning):
    """A run is going on in another way than was asked."""


class Progress:
    """A listener to a run. This base class is silent."""

    def stage(self, text: str, sweeps: int | None = None) -> None:
        """A stage begins. It takes this many sweeps of all chains together, if that is known."""

    def advance(self, sweeps: int) -> None:
        """So many more sweeps are done. It is called from the chains' threads."""
