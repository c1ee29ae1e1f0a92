"""Settings. Everything that differs between sites comes from a COGREVIEW_* variable."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from django.utils.csp import CSP

from reviewapp.core.configuration import backends
from reviewapp.core.configuration.data_directory import (
    DEMO_MARKER,
    create_data_directory,
    get_data_directory,
    load_secret_key,
    restrict_directory_permissions,
)

DATA_DIR = create_data_directory(get_data_directory())
restrict_directory_permissions(DATA_DIR)
DEMO = (DATA_DIR / DEMO_MARKER).exists()
MEDIA_ROOT = DATA_DIR / "media"
UPLOADS_DIR = DATA_DIR / "uploads"
RUNS_DIR = DATA_DIR / "runs"

SECRET_KEY = load_secret_key(DATA_DIR)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]

# The URL of the HTTPS proxy. `serve` validates it.
PUBLIC_URL = os.environ.get("COGREVIEW_PUBLIC_URL", "").strip().lower().rstrip("/").removesuffix(":443")
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True

INSTALLED_APPS = [
    "reviewapp",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "rest_framework",
    "rest_framework.authtoken",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "reviewapp.server.middleware.disable_caching",
    "reviewapp.server.middleware.activate_language",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "reviewapp.server.rate_limit.RateLimitMiddleware",
    "reviewapp.server.middleware.convert_fragment_redirects",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "reviewapp.server.middleware.require_password_change",
    "reviewapp.server.middleware.extend_session",
    "reviewapp.server.middleware.audit_exports",
    "django.contrib.messages.middleware.MessageMiddleware",
    "reviewapp.server.repeated_posts.RepeatedPostMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}
# The proxy handles HSTS and the redirect to HTTPS. health/checks.py reports insecure cookies.
SILENCED_SYSTEM_CHECKS = [f"security.W{number:03}" for number in (4, 8, 12, 16)]
ROOT_URLCONF = "reviewapp.urls"
# A checkout has templates/ and static/ at its top level. A wheel has them inside the app.
CHECKOUT_DIR = Path(__file__).parents[1]
IS_CHECKOUT = not Path(__file__).with_name("templates").is_dir()
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [CHECKOUT_DIR / "templates"] if IS_CHECKOUT else [],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.templatetags.i18n",
                "django.templatetags.static",
                "reviewapp.templatetags.display",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.template.context_processors.i18n",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "reviewapp.templatetags.display.get_site_context",
            ],
        },
    }
]
FORM_RENDERER = "reviewapp.core.web.widgets.FormRenderer"

# The demo always uses SQLite in its own directory, even if a database is configured.
DATABASE_URL = "" if DEMO else os.environ.get("COGREVIEW_DATABASE_URL", "").strip()
DATABASES = {"default": backends.build_database_settings(DATABASE_URL, DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.filebased.FileBasedCache",
        "LOCATION": DATA_DIR / "figures",
        "TIMEOUT": None,
    }
}

AUTH_USER_MODEL = "reviewapp.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = ["reviewapp.accounts.authentication.PasswordBackend"]
SESSION_ENGINE = "reviewapp.accounts.sessions"
SESSION_COOKIE_AGE = 30 * 60  # since the last activity
SESSION_EXPIRE_AT_BROWSER_CLOSE = True
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "login"
# Cookies ignore the port, and the demo may run beside the real site.
SESSION_COOKIE_NAME = "cogreview_demo_session" if DEMO else "sessionid"
CSRF_FAILURE_VIEW = "reviewapp.server.views.handle_csrf_failure"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

LANGUAGES = [("zh-hans", "中文"), ("en", "English")]
LANGUAGE_CODE = "en" if os.environ.get("COGREVIEW_LANGUAGE") == "en" else "zh-hans"
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600
TIME_ZONE = os.environ.get("COGREVIEW_TIME_ZONE", "Asia/Shanghai")

STATIC_URL = "/static/"
STATICFILES_DIRS = [CHECKOUT_DIR / "static"] if IS_CHECKOUT else []
WHITENOISE_USE_FINDERS = True
FILE_UPLOAD_HANDLERS = ["reviewapp.core.web.uploads.LazyFileUploadHandler"]
DATA_UPLOAD_MAX_NUMBER_FILES = 10_000
MAX_UPLOAD_BYTES = 8 * 2**30

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "reviewapp.accounts.authentication.HashedTokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["reviewapp.core.web.rest.IsAdmin"],
    "DEFAULT_PARSER_CLASSES": [
        "reviewapp.core.web.parsers.JSONParser",
        "rest_framework.parsers.FormParser",
        "rest_framework.parsers.MultiPartParser",
    ],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "reviewapp.core.web.rest.DefaultPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "reviewapp.core.web.rest.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "CogReview API",
    "VERSION": "1",
    "SERVE_PERMISSIONS": ["reviewapp.core.web.rest.IsAdmin"],
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "JobState": "reviewapp.models.Job.State",
        "StudyState": "reviewapp.models.Study.State",
        "JobKind": "reviewapp.models.Job.Kind",
        "LabelSource": "reviewapp.models.label_rules.LabelSource",
        "SourceKind": "reviewapp.models.Source.Kind",
    },
}

# The modules that call `register_job_kind`. Each is imported on demand, in this order.
JOB_MODULES = [
    "reviewapp.providers.services.configuration",
    "reviewapp.corpora.importing.services.imports",
    "reviewapp.corpora.services.transcripts",
    "reviewapp.explanations.services.teaching",
    "reviewapp.training.services.runs",
    "reviewapp.training.services.predictions",
    "reviewapp.studies.results.services",
    "reviewapp.clinic.services.screenings",
    "reviewapp.redecoding.services",
]

REDIS_URL = "" if DEMO else os.environ.get("COGREVIEW_BROKER_URL", "").strip()
CELERY_BROKER_URL, CELERY_BROKER_TRANSPORT_OPTIONS = backends.build_broker_settings(REDIS_URL, DATA_DIR)
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
        "modeling": {"level": "INFO"},
    },
}
