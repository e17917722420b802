from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models

from hitl_console.base import clock
from hitl_console.base.fields import ExactJson
from hitl_console.base.models import OwnMeta


class Role(models.TextChoices):
    REQUESTER = "requester"
    OPERATOR = "operator"
    AUDITOR = "auditor"
    ADMIN = "admin"


class Team(models.Model):
    name = models.CharField(max_length=200, unique=True)

    class Meta(OwnMeta):
        app_label = "accounts"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class User(AbstractBaseUser):
    """Deactivated, never deleted: votes and runs keep pointing at their people."""

    username = models.CharField(max_length=200, unique=True)
    email = models.EmailField(blank=True)
    is_active = models.BooleanField(default=True)
    roles = ExactJson(default=list)
    teams = models.ManyToManyField(Team, related_name="members")
    # The provider's address and its id for this person, set by their first OIDC sign-in.
    oidc_subject = models.TextField(null=True, unique=True)
    # When the provider last let them in.
    oidc_signed_in_at = models.DateTimeField(null=True)
    second_factor_required = models.BooleanField(default=False, db_default=False)
    # factors.py keeps this true to allauth's table, which workers cannot read and tokens have no time to.
    has_second_factor = models.BooleanField(default=False, db_default=False)
    # Part of each password link's signature, so raising it voids those made so far.
    link_number = models.PositiveIntegerField(default=0, db_default=0)
    created_at = models.DateTimeField(default=clock.now)

    objects = BaseUserManager["User"]()

    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"

    class Meta(OwnMeta):
        app_label = "accounts"
        constraints = [
            models.UniqueConstraint(
                fields=["email"], condition=~models.Q(email=""), name="one_user_per_email"
            )
        ]


class Token(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    label = models.CharField(max_length=200)
    secret_hash = models.CharField(max_length=64, unique=True)
    # Empty means whatever roles the user has at the time of use.
    roles = ExactJson(default=list)
    # The names of the only agents that it acts as. Null means any. With these, `roles` is just requester.
    agents = ExactJson(null=True)
    created_at = models.DateTimeField(default=clock.now)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta(OwnMeta):
        app_label = "accounts"

    @property
    def is_live(self) -> bool:
        return self.revoked_at is None and (self.expires_at is None or self.expires_at > clock.now())
