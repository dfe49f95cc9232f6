import pytest

from fenmap.errors import redact


@pytest.mark.parametrize("login", ["", "user:SECRET@", "user:SE@CRET@"])
@pytest.mark.parametrize("query", ["", "?sig=SECRET&b=2", "?SECRET", "?token&sig=SECRET", "?a[b]=SECRET"])
def test_an_address_loses_its_login_and_its_query(login, query):
    assert redact(f"Is 'https://{login}host/a@2.tif{query}' there? No.") == "Is 'https://host/a@2.tif' there? No."


def test_so_does_a_path_alone():
    assert redact("Failed with url: /a.tif?sig=SECRET (reset)") == "Failed with url: /a.tif (reset)"
