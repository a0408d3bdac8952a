"""Settings from `DRILLYARD_*` variables. Temporal's own (`TEMPORAL_ADDRESS` and so on) are read by its SDK."""

from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from drillyard.errors import Invalid

UI_PORT = 7420
_ADVICE = {
    "string_pattern_mismatch": "write an address with no path, as in https://drills.example.com",
    "too_short": "give at least 16 characters",
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DRILLYARD_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("drillyard"))
    cache: Path | None = None
    database_url: SecretStr | None = None
    task_queue: str = "drillyard"
    injector_address: str | None = None
    injector_token: SecretStr | None = None
    local_stack: bool = True
    ui_url: Annotated[str, Field(pattern=r"^https?://[^/?#\s]+/?$")] | None = None
    ui_token: Annotated[SecretStr, Field(min_length=16)] | None = None

    @classmethod
    def read(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            problem = error.errors()[0]
            raise Invalid(
                f"DRILLYARD_{str(problem['loc'][0]).upper()}: {_ADVICE.get(problem['type'], problem['msg'])}"
            ) from None
