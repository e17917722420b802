"""However a text is split into tokens, what goes out is the start of its stored, masked copy."""

import random
from dataclasses import replace

import pytest

from hitl_console.base.secrecy import MASK, Secrets, variables
from hitl_console.core import masking, run_secrets
from hitl_console.core.runs import partials, public

OWN, FOREIGN = "correct horse Battery", "Another worker's Key"
REDACTED = {
    "card": "4111 1111 1111 1111",
    "iban": "DE89370400440532013000",
    "who": "Kim Lee",
    "pin": "密码是八",
}
SECRETS = Secrets(
    frozenset(masking.secrets_in(REDACTED, REDACTED)), echoes=frozenset({"Sesame42"})
).for_output
# Each use gets a value of its own in place of @@.
HIDDEN = [
    *REDACTED.values(),
    *("4111111111111111", "4111-1111 - 1111 1111", "DE89 3704 0044 0532 0130 00", OWN, "Sesame42"),
    *("ghp_" + "aB3" * 12, "AKIA" + "Q7" * 8, "sk-proj-" + "x1Y" * 8, "a1" * 16 + "-us12"),
    "M" + "aT" * 12 + ".Gh1234." + "z" * 27,
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.c2lnbmF0dXJlMTIz",
    "123456789:" + "Ab1" * 11 + "xy",
    *("postgres://app:@@@db/shop", "https://x.example/?key=@@&a=1", "https://me:ü@@@x.example"),
    "https://hooks.slack.com/services/T0001/B0001/abcDEF123",
    "-----BEGIN PRIVATE KEY-----\nMIIEowIBAAKCAQEAabc1\nxYzAbCdEfGhIjKlMn0p2\n-----END PRIVATE KEY-----",
    *("password: @@", "password:  @@", 'password = "two @@ words"', "API_KEY=@@", "--password @@"),
    *('{"api_key": "@@"}', "\npassword: swordfish\n", "<password>@@</password>", "secret_key='a @@\nb'"),
    *("Authorization: Bearer @@", "Authorization: Basic Abcdefgh", "Bearer  @@", "token: Token @@"),
    *("curl -u me:@@", "curl -u 'me:two @@'", "mysql -u root -p@@", "docker login -u me -p Swordfish"),
    *("sshpass -p '@@ b'", "CREATE USER a WITH PASSWORD '@@ b'", "machine a.example password @@ login me"),
]
PLAIN = [
    *("Your", "refund", "it's", "I'm", "No", "Kim", "Sesame", "4111", "correct horse", "password", "你好"),
    *("token:", "Bearer", MASK, "https://shop.example/a", "café", '"', "'", "Sesame42/x", "😀", "Another"),
]
GAPS = [" ", " ", " ", "", "\n", ", ", ". ", ".", "/", "-", " (", "。"]


@pytest.fixture(autouse=True)
def _own_secret(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", OWN)


def stored(text, secrets):
    echoes = secrets.echoes | run_secrets.echoes_in_result(text)
    return public.without_reasoning(masking.scrub_output(text, replace(secrets, echoes=echoes)))


def assert_every_split_is_safe(text, secrets=SECRETS):
    """A partial depends only on the text so far, so its starts stand for all ways to split it."""
    whole = stored(text, secrets)
    for length in range(len(text) + 1):
        sent = partials.public_part(text[:length], secrets)
        assert whole.startswith(sent), f"{text[:length]!r} of {text!r}"


@pytest.mark.parametrize("secret", HIDDEN)
def test_each_kind_of_secret_is_masked_at_every_split(secret):
    text = f"Use {secret.replace('@@', 'Hunter22x')} now. Goodbye, and thanks!"
    assert MASK in stored(text, SECRETS)
    assert_every_split_is_safe(text)


@pytest.mark.parametrize("seed", range(4))
def test_so_is_any_mix_of_them(seed):
    choose = random.Random(seed)
    for _ in range(60):
        parts = [choose.choice(choose.choice([HIDDEN, PLAIN])) + choose.choice(GAPS) for _ in range(4)]
        text = "".join(part.replace("@@", f"Pw{choose.randrange(10**6)}x") for part in parts)
        # A later name may show that an earlier word was a credential. The stream then withdraws the message.
        if all(text.count(each) == 1 for each in run_secrets.echoes_in_result(text)):
            assert_every_split_is_safe(text)


def test_so_is_a_secret_of_another_worker_and_a_credential_that_the_message_repeats():
    secrets = replace(SECRETS, marks=frozenset({variables._mark(FOREIGN)}))
    text = (
        f"It is {FOREIGN}. Set password: Hunter22x and then type Hunter22x again, and that is all there is."
    )
    assert stored(text, secrets).count(MASK) == 3
    assert_every_split_is_safe(text, secrets)
    assert partials.public_part(text, secrets).count(MASK) == 3


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("Hello", "Hello"),
        ("Your refund is on its way.", "Your refund is on its way."),
        ("您的退款已", "您的退款已"),
        ("Your order is A-10", "Your order is "),
        ("Thank you, Kim ", "Thank you, "),
        ("Thank you, Kim Long ", "Thank you, Kim Long "),
        ("Your card 4111 1111 ", "Your card "),
        ("Use password: Hunter22x to sign in ", f"Use password: {MASK} to sign in "),
        ("<thi", ""),
        ("<think>The customer is rude. ", ""),
        ("<think>Rude.</think>\nHello ", "Hello "),
    ],
)
def test_it_holds_back_only_what_may_be_secret(text, sent):
    assert partials.public_part(text, SECRETS) == sent
