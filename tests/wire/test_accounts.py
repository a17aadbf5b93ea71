import pytest

from cacheproof.wire.accounts import account_of

URL = "https://llm.test/v1/messages"
VERTEX = "https://llm.test/v1/projects/p/locations/{}/publishers/google/models/m:generateContent"


def bearer(token, url=URL, **headers):
    return account_of(url, {"authorization": f"Bearer {token}"} | headers)


def signed(key, day="20261231", region="us-east-1"):
    credential = f"Credential={key}/{day}/{region}/bedrock/aws4_request"
    return account_of(URL, {"authorization": f"AWS4-HMAC-SHA256 {credential}, Signature={day}"})


def test_a_key_is_one_account_however_it_is_sent():
    in_query = account_of(f"{URL}?key=one", {})
    assert bearer("one") == account_of(URL, {"x-api-key": "one"}) == in_query != bearer("two")


def test_a_signature_counts_by_its_key_and_its_region():
    assert signed("AKIAONE") == signed("AKIAONE", day="20270101")
    assert len({signed("AKIAONE"), signed("AKIATWO"), signed("AKIAONE", region="eu-west-1")}) == 3


def test_temporary_aws_keys_count_by_their_region_alone():
    assert signed("ASIAONE") == signed("ASIATWO") != signed("ASIAONE", region="eu-west-1")


@pytest.mark.parametrize("token", ["eyJhbGciOi.e30.x", "ya29.a0", "sk-ant-oat01-x"])
def test_a_token_that_is_refreshed_names_no_account(token):
    assert bearer(token) is None


def test_a_named_account_outranks_the_token():
    named = {"chatgpt-account-id": "a"}
    assert bearer("one", **named) == bearer("two", **named) != bearer("one")


def test_vertex_counts_by_project_and_location():
    europe, america = VERTEX.format("europe-west1"), VERTEX.format("us-east5")
    assert bearer("ya29.a", europe) == bearer("ya29.b", europe) != bearer("ya29.a", america)


def test_a_password_is_not_hashed():
    me_a, me_b = ({"authorization": f"Basic {login}"} for login in ("bWU6YQ==", "bWU6Yg=="))
    assert account_of(URL, me_a) == account_of(URL, me_b) is not None
