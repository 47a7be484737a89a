"""The `ALNAIR_*` variables that tell a client where the services are."""

import os
from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, DotEnvSettingsSource, SettingsConfigDict

from alnair.errors import InvalidInputError

_SERVICES = ("cache", "exporter", "recorder", "scheduler")


def default_state() -> Path:
    if state := os.environ.get("ALNAIR_STATE"):
        return Path(state)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "alnair")


class Settings(BaseSettings):
    """The base of all settings: each field is the variable `ALNAIR_<FIELD>`."""

    model_config = SettingsConfigDict(env_prefix="ALNAIR_", env_ignore_empty=True, extra="ignore")

    token: SecretStr | None = None

    @classmethod
    def load(cls, env_file: Path | None = None) -> Self:
        try:
            return cls(_env_file=env_file)
        except ValidationError as error:
            fault = error.errors()[0]
            name = "ALNAIR_" + str(fault["loc"][0]).upper()
            raise InvalidInputError(f"set {name} properly: {fault['msg']}") from None


class ClientSettings(Settings):
    cache: str | None = None
    exporter: str | None = None
    recorder: str | None = None
    scheduler: str | None = None
    metrics_url: str | None = None

    @classmethod
    def discover(cls) -> Self:
        """Read the environment, and for what it lacks, the file that `alnair up` wrote."""
        env_file = default_state() / "env"
        settings, local = cls.load(env_file), DotEnvSettingsSource(cls, env_file)()
        if any(getattr(settings, service) != local.get(service) for service in _SERVICES):
            settings.token = cls.load().token  # the file's is for the file's services alone
        return settings

    def variables(self) -> dict[str, str]:
        """Return these settings as the variables that would give them, the token included."""
        values = {**self.model_dump(), "token": self.token and self.token.get_secret_value()}
        return {f"ALNAIR_{name.upper()}": value for name, value in values.items() if value}


class ServiceSettings(Settings):
    """What every service takes. Each subclass gives `listen` its own default."""

    listen: str
    state: Path = Field(default_factory=default_state)
