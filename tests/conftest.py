import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("CELLWATCH_")]:
    del os.environ[name]
