import uuid
from contextlib import ExitStack

import pytest

from tests.support.network import install_model
from tests.support.redis import redis_server
from tests.support.stages import stepping


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis"), "--appendfsync", "no") as server:
        yield server.url


@pytest.fixture(params=["sqlite", "redis"])
def start(request, tmp_path):
    """Starts the stages on each store, with the given settings."""
    url = request.getfixturevalue("redis_url") if request.param == "redis" else None

    def start(*, model=True, storage=None, **settings):
        if model:
            install_model(tmp_path)
        storage = {"prefix": uuid.uuid4().hex, "shards": 3, **(storage or {})}
        return stack.enter_context(stepping(data=tmp_path, redis=url, storage=storage, **settings))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def stages(start):
    return start()
