import pytest

from cacheproof.conformance.gate import conclude
from cacheproof.conformance.reference.cases import play
from cacheproof.conformance.reference.expectations import REFERENCE_GATE
from cacheproof.conformance.reference.runner import FAITHFUL
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.result import terminal

RULEBOOK = Rulebook()


@pytest.fixture
def played_to():
    """Play a case, and assert its verdict."""

    def played_to(verdict, scenario, subject, variant=FAITHFUL):
        played = play(scenario, subject, RULEBOOK, variant)
        result = conclude([played.trace], REFERENCE_GATE)
        assert result.verdict == verdict, terminal.render(result)
        return played

    return played_to
