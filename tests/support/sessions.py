"""A session whose output a test can read."""

from bmodel.repl.running import run_lines
from bmodel.repl.session import Host, Session

COIN = "theta ~ dbeta(2, 20)\ny ~ dbin(theta, n)\ny <- 0; n <- 20\n"
# No closed form, and too many unknowns for a grid.
ROBUST = """
for (k in 1:3) { b[k] ~ dlogis(k, 1);  y[k] ~ dt(b[k] + m, 1, 4) }
m ~ dt(0, 1, 5)
y <- c(1, 2, 4)
set seed=1 draws=400
"""


class Conversation:
    def __init__(self, text=""):
        self.shown, self.told = [], []
        self.session = Session(Host(self.shown.append, self.told.append))
        self(text)

    def attempt(self, text):
        self.shown.clear()
        self.told.clear()
        return run_lines(self.session, text.splitlines(keepends=True))

    def __call__(self, text):
        """Return the last result."""
        assert self.attempt(text), self.told
        return self.shown[-1] if self.shown else None

    def mistake(self, text):
        """Return the error, which must have left the session as it was."""
        before = self.session.state
        assert not self.attempt(text)
        assert self.session.state is before
        return self.told[-1]

    @property
    def relations(self):
        relations = self.session.state.draft.relations
        return [nested.relation.span.text for nested in relations if not nested.is_own_variable]

    @property
    def data(self):
        return self.session.state.data.variables
