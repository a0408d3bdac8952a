"""The APIs of model providers, one a file."""

import re
from contextlib import suppress

from drillyard.targets.injector.agents.providers.anthropic import Anthropic
from drillyard.targets.injector.agents.providers.base import Api
from drillyard.targets.injector.agents.providers.gemini import Gemini
from drillyard.targets.injector.agents.providers.ollama import Ollama
from drillyard.targets.injector.agents.providers.openai_chat import OpenAiChat
from drillyard.targets.injector.agents.providers.openai_responses import OpenAiResponses

APIS: tuple[type[Api], ...] = (OpenAiChat, OpenAiResponses, Anthropic, Gemini, Ollama)
is_model_path = re.compile(rf"(?:{'|'.join(api.path_ends for api in APIS)})/?(?:\?|$)".encode()).search
unless_malformed = suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError)
"""Requests and replies may have any shape. One that an API cannot read passes on, and counts as unknown."""
