import pytest

from tests.support.model_server import ModelServer
from workbench.system.http import create_http_client


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_proxied"),
    [
        ("localhost,[::1]", "http://model.invalid", True),
        ("[::1]:8080, fe80::/10 <local> *. ::bad::", "http://model.invalid", True),
        ("localhost,[::1],MODEL.invalid", "http://model.invalid", False),
        (".invalid", "http://model.invalid", False),
        ("*.invalid", "http://model.invalid", False),
        ("el.invalid", "http://model.invalid", True),
        ("model.invalid:80", "http://model.invalid", False),
        ("model.invalid:81", "http://model.invalid", True),
        ("http://model.invalid", "http://model.invalid", False),
        ("other, *", "http://model.invalid", False),
        ("192.0.2.0/24", "http://192.0.2.7", False),
        ("192.0.2.0/30", "http://192.0.2.7", True),
        ("[2001:db8::1]", "http://[2001:db8::1]:8", False),
        ("[2001:db8::1]:8", "http://[2001:db8::1]:8", False),
        ("", "http://localhost:8", False),
    ],
)
def test_no_proxy_selects_the_host_to_connect_to(monkeypatch, no_proxy, url, is_proxied):
    monkeypatch.setenv("http_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", no_proxy)

    def abort_before_connecting(event, info):
        raise LookupError(info["host"])

    with create_http_client(url) as client, pytest.raises(LookupError) as raised:
        client.get(url, extensions={"trace": abort_before_connecting})

    assert (str(raised.value) == "proxy.invalid") == is_proxied


def test_request_is_sent_through_the_proxy(monkeypatch):
    with ModelServer() as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("NO_PROXY", "localhost,[::1]")
        with create_http_client("http://model.invalid") as client:
            assert client.get("http://model.invalid/v1/models").json() == proxy.pages["/models"]
