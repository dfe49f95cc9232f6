import pytest

import fenmap
from fenmap.sources import web
from support import run
from support.servers import file_server, requests_to


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(web, "RETRY", web.RETRY.new(backoff_factor=0))
    monkeypatch.setattr(web, "TIMEOUT", 1)


@pytest.mark.parametrize("behaviour", [{"fail_first": [502, 503]}, {"fail_first": [0]}, {"most_page": 50}])
def test_a_search_outlasts_errors_hangs_and_oversized_pages(lake, behaviour):
    with file_server(lake.parent, **behaviour) as url:
        assert [item.id for item in fenmap.search(url)] == ["lake"]


def test_retry_after_is_honoured(lake):
    with file_server(lake.parent, fail_first=[429]) as url:
        fenmap.search(url)
        (*_, refusal, success) = requests_to(url)
    assert (refusal[2], success[2]) == (429, 200)
    assert success[4] - refusal[4] >= 2


@pytest.mark.parametrize(
    ("behaviour", "status", "words"),
    [
        ({"fail_share": 1}, 1, "HTTP 503"),
        ({"matched": 40}, 1, "matches 40 scenes but returned 1"),
        ({"matched": 10**7}, 2, "Narrow"),
    ],
)
def test_a_failed_search_keeps_its_cause(lake, behaviour, status, words):
    with file_server(lake.parent, **behaviour) as url:
        result = run("search", url)
    assert result.status == status and words in result.err
