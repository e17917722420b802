"""What every process needs: addresses, keys, stores and logs."""

from urllib.parse import urlsplit

from hitl_console.base import environment as env
from hitl_console.base.database_config import databases
from hitl_console.base.redis_config import split_tls
from hitl_console.settings.sign_in import SIGN_IN_APPS

HITL_DATA_DIR = env.data_dir()
_saved = env.saved_addresses(HITL_DATA_DIR)

HITL_BASE_URL = env.url(
    "HITL_BASE_URL", _saved.get("base_url", "http://127.0.0.1:8000"), "http://", "https://"
).rstrip("/")
HITL_REDIS_URL = env.url("HITL_REDIS_URL", _saved.get("redis_url", ""), "redis://", "rediss://")
split_tls(HITL_REDIS_URL)  # Refuses a certificate file that is missing.
# Pub/sub ignores Redis's database number, so it goes into the channels' names.
HITL_REDIS_PREFIX = f"hitl{urlsplit(HITL_REDIS_URL).path.strip('/')}"
HITL_AGENTS = env.words("HITL_AGENTS", "agents")
HITL_HOLD_SECONDS = env.number("HITL_HOLD_SECONDS", 900)
HITL_HELD_RUNS = int(env.number("HITL_HELD_RUNS", 1000))
HITL_LEASE_SECONDS = env.number("HITL_LEASE_SECONDS", 30, least=1)
HITL_CALL_SECONDS = env.number("HITL_CALL_SECONDS", 900, least=1)
HITL_REPORT_SECONDS = env.number("HITL_REPORT_SECONDS", 3600, least=1)
HITL_MAX_STEPS = int(env.number("HITL_MAX_STEPS", 5000, least=1))
HITL_CREATES_PER_MINUTE = int(env.number("HITL_CREATES_PER_MINUTE", 3000, least=1))
HITL_SECOND_ADMIN = env.flag("HITL_SECOND_ADMIN")
HITL_MODEL_RETRIES = int(env.number("HITL_MODEL_RETRIES", 5))
HITL_AUDIT_KEY_FILE = None if env.words("HITL_AUDIT_KEY") else HITL_DATA_DIR / "audit.key"
# The first key signs; the others only verify older events. audit/keys.py checks them against the log.
HITL_AUDIT_KEYS = (
    [env.saved_or_proposed_key(HITL_AUDIT_KEY_FILE)] if HITL_AUDIT_KEY_FILE else env.words("HITL_AUDIT_KEY")
)
HITL_DATA_KEY_FILE = None if env.words("HITL_DATA_KEY") else HITL_DATA_DIR / "data.key"
# The first key encrypts, and all decrypt. With none, data is stored plain.
HITL_DATA_KEYS = (
    env.saved_data_keys(HITL_DATA_KEY_FILE)
    if HITL_DATA_KEY_FILE
    else env.data_keys(env.text("HITL_DATA_KEY"), "HITL_DATA_KEY")
)

SECRET_KEY = env.text("HITL_SECRET_KEY") or env.generated_key(HITL_DATA_DIR / "secret.key")
DEBUG = False
USE_TZ = True
USE_I18N = False
TIME_ZONE = "UTC"

INSTALLED_APPS = [
    "hitl_console.cli",
    "hitl_console.web",
    "hitl_console.notifications",
    "hitl_console.core",
    "hitl_console.accounts",
    "hitl_console.audit",
    *SIGN_IN_APPS,
    "ninja",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]

HITL_DATABASE_URL = env.text("HITL_DATABASE_URL", f"sqlite:///{HITL_DATA_DIR / 'db.sqlite3'}")
HITL_DATABASE_POOL_SIZE = int(env.number("HITL_DATABASE_POOL_SIZE", 20, least=2))
DATABASES = databases(HITL_DATABASE_URL, HITL_DATABASE_POOL_SIZE)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# Shared by all web processes for rate limits, and alive when Redis is not.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "hitl_cache",
        # Past this, Django drops live entries, which would reset limits and let a used code work again.
        "OPTIONS": {"MAX_ENTRIES": 1_000_000},
    }
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "line": {
            "class": "hitl_console.base.logs.LineFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s%(run)s %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "hitl_console": {"level": env.text("HITL_LOG_LEVEL", "INFO").upper()},
        "django.request": {"level": "ERROR"},
    },
}
