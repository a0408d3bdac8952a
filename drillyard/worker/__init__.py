"""The service that runs drills' workflows and activities."""
