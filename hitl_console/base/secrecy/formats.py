"""Credentials that are known by their own form: providers' tokens, passwords in URLs and private keys."""

import logging
import re
import warnings
from collections.abc import Iterator
from functools import cache

import regex
from django.utils.module_loading import import_string

from hitl_console.base.secrecy import shapes
from hitl_console.base.secrecy.shapes import Span

# The detectors of detect-secrets whose patterns each match the start of a token.
_DETECTORS = (
    "discord.DiscordBotTokenDetector",
    "github_token.GitHubTokenDetector",
    "gitlab_token.GitLabTokenDetector",
    "jwt.JwtTokenDetector",
    "mailchimp.MailchimpDetector",
    "openai.OpenAIDetector",
    "pypi_token.PypiTokenDetector",
    "sendgrid.SendGridDetector",
    "square_oauth.SquareOAuthDetector",
    "stripe.StripeDetector",
)
# What detect-secrets lacks: OpenAI, Anthropic, Stripe, Google, GitHub, Slack, Hugging Face, npm, Groq, xAI,
# webhooks' signing keys and our own tokens.
_MORE_TOKENS = (
    r"sk-(?:proj|ant|svcacct|admin)-[\w-]{12}",
    r"sk-(?:[a-z0-9]{1,12}-){0,2}[A-Za-z0-9]{16}",
    r"[rs]k_(?:live|test)_[A-Za-z0-9]{12}",
    r"AIza[\w-]{30}|ya29\.[\w-]{20}|GOCSPX-[\w-]{20}",
    r"github_pat_\w{22}|gh[pousr]_[A-Za-z0-9]{16}",
    r"(?:xox[a-z]|xapp)-\d[\w-]{14}",
    r"(?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{30}",
    r"whsec_[A-Za-z0-9+/]{20}",
    r"hitl_(?=[a-z_]{0,42}[A-Z])[\w-]{43}(?![\w-])",
)
# Tokens are tried only at the start of each long word, which keeps the search linear. An escape such as \n or
# %20 is not part of the word that follows it.
_LONG_WORD = re.compile(
    r"(?:\\[nrt]|%[0-9A-F]{2}|\.\.\.|(?<![\w-]))(whsec_[\w+/]{20,}+={0,2}|[A-Za-z0-9][\w.-]{19,}+)", re.ASCII
)
_FILE_ENDING = re.compile(r"\.\w{1,5}$")
# A password may have /, ? or # in it, unless what stands before that could be a port.
_URL_PASSWORD = re.compile(
    r"""://[^\s:/?#\\[]*+:((?:(?!(?:\d*+|\$\w++)[/?#])(?:(?!://|',)[^\s@"\\])*+(?=@))?+(?:(?!',)[^\s/?#\\"])*+)"""
)
# As in Sentry's DSN.
_URL_KEY = re.compile(r"https?://((?=[A-Za-z_-]*+\d)[\w-]{20,}+)(?=:\w*+@|@)", re.ASCII)
_WHOLE_COMMAND = re.compile(r"[;|&][/.~]*+[a-z][a-z_./-]++\d?[;|&<>]")
_PASSWORD_START = re.compile(rf"[,{shapes.CHARACTERS}]+")
_KEY_BLOCK = re.compile(r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(.*?)(?:--END |\Z)", re.DOTALL)
# A diff's plus sign stays in view.
_KEY_LINE = re.compile(r"(?:\\[nr]|[\s\"'])[+-]?+([A-Za-z0-9+/=]{16,}+)(?![^\s\"'\\])")


def spans(text: str, *, is_output: bool = False) -> Iterator[Span]:
    yield from _tokens(text)
    if "://" in text:
        yield from _url_passwords(text, is_output)
        yield from (found.span(1) for found in _URL_KEY.finditer(text))
    if "hooks.slack.com" in text:
        for found in _patterns()["webhook"].finditer(text):
            yield text.rindex("/", *found.span()) + 1, found.end()
    if "PRIVATE KEY" in text:
        for block in _KEY_BLOCK.finditer(text):
            lines = _KEY_LINE.finditer(text, *block.span(1))
            yield from (line.span(1) for line in lines if shapes.is_base64(line[1]))


def unfinished(text: str) -> Iterator[int]:
    """Where a URL or a private key starts that has not ended."""
    if "://" in text and not text[-1].isspace() and "://" in (word := text.rsplit(maxsplit=1)[-1]):
        yield len(text) - len(word)
    for block in _KEY_BLOCK.finditer(text) if "PRIVATE KEY" in text else ():
        if block.end(1) == len(text):
            yield block.start(1)


def could_start_token(word: str) -> bool:
    return bool(_token_starts().match(word, partial=True))


@cache
def _token_starts() -> regex.Pattern[str]:
    return regex.compile(_patterns()["token"].pattern, regex.ASCII)


def _tokens(text: str) -> Iterator[Span]:
    for found in _LONG_WORD.finditer(text):
        word, start = found[1].rstrip("."), found.start(1)
        end = start + len(word)
        if _patterns()["token"].match(word):
            is_name = _FILE_ENDING.search(word) or shapes.names_host(word)
            if not (is_name or shapes.is_in_path_or_host(text, start, end)):
                yield start, end
        elif text[start - 1 : start] == ":" and _patterns()["bot"].search(text, max(start - 11, 0), end):
            yield start, end


def _url_passwords(text: str, is_output: bool) -> Iterator[Span]:
    for found in _URL_PASSWORD.finditer(text):
        # The host follows the last @. If a part before that could be taken for one, it stays in view too.
        password = found[1].rpartition("@")[0]
        if shapes.names_host(password.partition("@")[2]):
            password = password.partition("@")[0]
        may_run = shapes.has_substitution(password) or _WHOLE_COMMAND.search(password)
        if shapes.is_literal(password) and (is_output or (password.isprintable() and not may_run)):
            yield found.start(1), found.start(1) + len(password)
        elif (start := _PASSWORD_START.match(password)) and any(map(str.isalnum, start[0])):
            yield found.start(1), found.start(1) + start.end()


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    """Only the library's patterns are used. Its scanner guesses from entropy, and can call the providers."""
    show_warning = warnings.showwarning
    from detect_secrets.plugins import aws, slack, telegram_token, twilio

    # Importing it sends all warnings to the log.
    if warnings.showwarning is not show_warning:
        logging.captureWarnings(False)
    slack_token, slack_webhook = slack.SlackDetector.denylist
    detectors = [import_string(f"detect_secrets.plugins.{name}") for name in _DETECTORS]
    starts = [slack_token, *(each for detector in detectors for each in detector.denylist)]
    # A longer word that starts like one of these is more likely a name. Twilio's first is an account's id.
    whole = [aws.AWSKeyDetector.denylist[0], twilio.TwilioKeyDetector.denylist[1]]
    tokens = [*(each.pattern for each in starts), *(f"{each.pattern}$" for each in whole), *_MORE_TOKENS]
    [bot] = telegram_token.TelegramBotTokenDetector.denylist
    return {
        "token": re.compile("|".join(tokens), re.ASCII),
        "webhook": slack_webhook,
        "bot": re.compile(f"{bot.pattern.strip('^$')}$"),
    }
