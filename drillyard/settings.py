"""Settings from `DRILLYARD_*` variables. Temporal's own (`TEMPORAL_ADDRESS` and so on) are read by its SDK."""

from pathlib import Path

import platformdirs
from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from drillyard.errors import Invalid


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DRILLYARD_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("drillyard"))
    cache: Path | None = None
    database_url: SecretStr | None = None
    task_queue: str = "drillyard"
    injector_address: str | None = None
    injector_token: SecretStr | None = None
    local_stack: bool = True

    @classmethod
    def read(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            problem = error.errors()[0]
            raise Invalid(f"DRILLYARD_{str(problem['loc'][0]).upper()}: {problem['msg']}") from None
