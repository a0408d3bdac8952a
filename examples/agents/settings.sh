# Points the examples at the scripted model, and turns the frameworks' telemetry off. Usage: . ./settings.sh
export OPENAI_BASE_URL=http://127.0.0.1:9401/v1 OPENAI_API_KEY=none
export ANTHROPIC_BASE_URL=http://127.0.0.1:9401 ANTHROPIC_API_KEY=none
export OTEL_SDK_DISABLED=true CREWAI_DISABLE_TELEMETRY=true CREWAI_TRACING_ENABLED=false CREWAI_DISABLE_VERSION_CHECK=true
export OPENAI_AGENTS_DISABLE_TRACING=1 RAY_USAGE_STATS_ENABLED=0
